-- Finds an event by its `webhook-id`, or by its trace. Only a traced event enters the second.
-- An operator may have built either beforehand, with CONCURRENTLY.
CREATE INDEX IF NOT EXISTS events_by_id ON events (id, key);
CREATE INDEX IF NOT EXISTS events_by_trace ON events (trace_id, key) WHERE trace_id IS NOT NULL;
