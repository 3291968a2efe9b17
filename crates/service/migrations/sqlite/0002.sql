-- Finds an event by its `webhook-id`, or by its trace. Only a traced event enters the second.
CREATE INDEX events_by_id ON events (id);
CREATE INDEX events_by_trace ON events (trace_id) WHERE trace_id IS NOT NULL;
