-- Times are milliseconds since 1970. A `key` is a serial number that sorts by time.
-- ../postgres/0001.sql has the same tables.

CREATE TABLE meta (
    name  TEXT PRIMARY KEY,
    value TEXT NOT NULL
) STRICT, WITHOUT ROWID;

CREATE TABLE api_keys (
    id         TEXT PRIMARY KEY,
    hash       BLOB NOT NULL UNIQUE,
    name       TEXT NOT NULL,
    role       TEXT NOT NULL,
    created_at INTEGER NOT NULL,
    revoked_at INTEGER
) STRICT;

-- Who is signed in to the console. `hash` is of the cookie, and `key_hash` of the admin key.
CREATE TABLE sessions (
    hash       BLOB PRIMARY KEY,
    key_hash   BLOB NOT NULL,
    expires_at INTEGER NOT NULL
) STRICT, WITHOUT ROWID;

CREATE TABLE signing_keys (
    key         INTEGER PRIMARY KEY,
    active_from INTEGER NOT NULL,
    sealed_by   TEXT NOT NULL,
    sealed      BLOB NOT NULL
) STRICT;

CREATE TABLE tasks (
    agent       TEXT NOT NULL,
    task        TEXT NOT NULL,
    finished_at INTEGER,
    PRIMARY KEY (task, agent)
) STRICT, WITHOUT ROWID;
CREATE INDEX tasks_finished ON tasks (finished_at) WHERE finished_at IS NOT NULL;

CREATE TABLE task_owners (
    agent TEXT NOT NULL,
    task  TEXT NOT NULL,
    owner TEXT NOT NULL,
    PRIMARY KEY (task, agent, owner)
) STRICT, WITHOUT ROWID;

-- A callback, and the lane of deliveries that wait for it, at positions head to tail - 1.
CREATE TABLE configs (
    key           INTEGER PRIMARY KEY,
    agent         TEXT NOT NULL,
    task          TEXT NOT NULL,
    owner         TEXT NOT NULL,
    id            TEXT NOT NULL,
    destination   TEXT NOT NULL,
    revision      INTEGER NOT NULL,
    stopped       INTEGER NOT NULL DEFAULT 0,
    head          INTEGER NOT NULL DEFAULT 0,
    tail          INTEGER NOT NULL DEFAULT 0,
    failures      INTEGER NOT NULL DEFAULT 0,
    queue         INTEGER,
    due_at        INTEGER,
    lease         INTEGER,
    registered_by TEXT NOT NULL,
    created_at    INTEGER NOT NULL,
    updated_at    INTEGER NOT NULL,
    sealed_by     TEXT NOT NULL,
    sealed        BLOB NOT NULL,
    UNIQUE (task, agent, owner, id)
) STRICT;
CREATE INDEX configs_queued ON configs (queue, due_at) WHERE queue IS NOT NULL;

-- The keys of an event's deliveries lie between its own and `last_delivery`.
CREATE TABLE events (
    key           INTEGER PRIMARY KEY,
    id            TEXT NOT NULL,
    last_delivery INTEGER NOT NULL,
    trace_id      TEXT,
    body          BLOB NOT NULL
) STRICT;

CREATE TABLE deliveries (
    key           INTEGER PRIMARY KEY,
    event         INTEGER NOT NULL,
    agent         TEXT NOT NULL,
    task          TEXT NOT NULL,
    owner         TEXT NOT NULL,
    config_id     TEXT NOT NULL,
    config        INTEGER NOT NULL,
    position      INTEGER, -- while it is pending
    destination   TEXT NOT NULL,
    registered_by TEXT NOT NULL,
    state         TEXT NOT NULL,
    reason        TEXT,
    updated_at    INTEGER NOT NULL
) STRICT;
CREATE INDEX deliveries_in_lane ON deliveries (config, position) WHERE position IS NOT NULL;
CREATE INDEX deliveries_by_state ON deliveries (state);
CREATE INDEX deliveries_by_task ON deliveries (task);
CREATE INDEX deliveries_by_owner ON deliveries (owner);
CREATE INDEX deliveries_by_agent ON deliveries (agent);
CREATE INDEX deliveries_by_destination ON deliveries (destination);

CREATE TABLE attempts (
    lease    INTEGER PRIMARY KEY,
    delivery INTEGER NOT NULL,
    outcome  TEXT NOT NULL,
    layer    TEXT,
    reason   TEXT,
    receipt  TEXT NOT NULL
) STRICT;
CREATE INDEX attempts_by_delivery ON attempts (delivery);
-- For the console. A push that arrives does not enter it.
CREATE INDEX attempts_undelivered ON attempts (outcome) WHERE outcome <> 'delivered';

-- Callbacks that were refused when they were registered or checked.
CREATE TABLE refusals (
    key             INTEGER PRIMARY KEY,
    agent           TEXT NOT NULL,
    task            TEXT,
    owner           TEXT NOT NULL,
    destination     TEXT,
    layer           TEXT NOT NULL,
    reason          TEXT NOT NULL,
    message         TEXT NOT NULL,
    suggested_grant TEXT
) STRICT;
CREATE INDEX refusals_by_task ON refusals (task);

-- When each of the policy's rules last decided something. `delivery` is null for a registration.
CREATE TABLE rule_uses (
    rule     BLOB PRIMARY KEY,
    used_at  INTEGER NOT NULL,
    delivery INTEGER
) STRICT, WITHOUT ROWID;

CREATE TABLE backlogs (
    agent   TEXT NOT NULL,
    owner   TEXT NOT NULL,
    pending INTEGER NOT NULL,
    PRIMARY KEY (agent, owner)
) STRICT, WITHOUT ROWID;

-- Destinations that answered with Retry-After.
CREATE TABLE holds (
    destination TEXT PRIMARY KEY,
    held_until  INTEGER NOT NULL
) STRICT, WITHOUT ROWID;

CREATE TABLE idempotency (
    key         INTEGER PRIMARY KEY,
    hash        BLOB NOT NULL UNIQUE,
    fingerprint BLOB NOT NULL,
    answer      TEXT NOT NULL
) STRICT;
