-- Times are milliseconds since 1970. A `key` is a serial number that sorts by time.
-- ../sqlite/0001.sql has the same tables.

CREATE TABLE meta (
    name  TEXT PRIMARY KEY,
    value TEXT NOT NULL
);

CREATE TABLE api_keys (
    id         TEXT COLLATE "C" PRIMARY KEY,
    hash       BYTEA NOT NULL UNIQUE,
    name       TEXT NOT NULL,
    role       TEXT NOT NULL,
    created_at BIGINT NOT NULL,
    revoked_at BIGINT
);

-- Who is signed in to the console. `hash` is of the cookie, and `key_hash` of the admin key.
CREATE TABLE sessions (
    hash       BYTEA PRIMARY KEY,
    key_hash   BYTEA NOT NULL,
    expires_at BIGINT NOT NULL
);

CREATE TABLE signing_keys (
    key         BIGINT PRIMARY KEY,
    active_from BIGINT NOT NULL,
    sealed_by   TEXT NOT NULL,
    sealed      BYTEA NOT NULL
);

CREATE TABLE tasks (
    agent       TEXT COLLATE "C" NOT NULL,
    task        TEXT COLLATE "C" NOT NULL,
    finished_at BIGINT,
    PRIMARY KEY (task, agent)
);
CREATE INDEX tasks_finished ON tasks (finished_at) WHERE finished_at IS NOT NULL;

CREATE TABLE task_owners (
    agent TEXT COLLATE "C" NOT NULL,
    task  TEXT COLLATE "C" NOT NULL,
    owner TEXT COLLATE "C" NOT NULL,
    PRIMARY KEY (task, agent, owner)
);

-- A callback, and the lane of deliveries that wait for it, at positions head to tail - 1.
CREATE TABLE configs (
    key           BIGINT PRIMARY KEY,
    agent         TEXT COLLATE "C" NOT NULL,
    task          TEXT COLLATE "C" NOT NULL,
    owner         TEXT COLLATE "C" NOT NULL,
    id            TEXT COLLATE "C" NOT NULL,
    destination   TEXT COLLATE "C" NOT NULL,
    revision      BIGINT NOT NULL,
    stopped       BIGINT NOT NULL DEFAULT 0,
    head          BIGINT NOT NULL DEFAULT 0,
    tail          BIGINT NOT NULL DEFAULT 0,
    failures      BIGINT NOT NULL DEFAULT 0,
    queue         BIGINT,
    due_at        BIGINT,
    lease         BIGINT,
    registered_by TEXT NOT NULL,
    created_at    BIGINT NOT NULL,
    updated_at    BIGINT NOT NULL,
    sealed_by     TEXT NOT NULL,
    sealed        BYTEA NOT NULL,
    UNIQUE (task, agent, owner, id)
);
CREATE INDEX configs_queued ON configs (queue, due_at) WHERE queue IS NOT NULL;

-- The keys of an event's deliveries lie between its own and `last_delivery`.
CREATE TABLE events (
    key           BIGINT PRIMARY KEY,
    id            TEXT COLLATE "C" NOT NULL,
    last_delivery BIGINT NOT NULL,
    trace_id      TEXT,
    body          BYTEA NOT NULL
);

CREATE TABLE deliveries (
    key           BIGINT PRIMARY KEY,
    event         BIGINT NOT NULL,
    agent         TEXT COLLATE "C" NOT NULL,
    task          TEXT COLLATE "C" NOT NULL,
    owner         TEXT COLLATE "C" NOT NULL,
    config_id     TEXT COLLATE "C" NOT NULL,
    config        BIGINT NOT NULL,
    position      BIGINT, -- while it is pending
    destination   TEXT COLLATE "C" NOT NULL,
    registered_by TEXT NOT NULL,
    state         TEXT NOT NULL,
    reason        TEXT,
    updated_at    BIGINT NOT NULL
);
CREATE INDEX deliveries_in_lane ON deliveries (config, position) WHERE position IS NOT NULL;
CREATE INDEX deliveries_by_state ON deliveries (state, key);
CREATE INDEX deliveries_by_task ON deliveries (task, key);
CREATE INDEX deliveries_by_owner ON deliveries (owner, key);
CREATE INDEX deliveries_by_agent ON deliveries (agent, key);
CREATE INDEX deliveries_by_destination ON deliveries (destination, key);

CREATE TABLE attempts (
    lease    BIGINT PRIMARY KEY,
    delivery BIGINT NOT NULL,
    outcome  TEXT NOT NULL,
    layer    TEXT,
    reason   TEXT,
    receipt  TEXT NOT NULL
);
CREATE INDEX attempts_by_delivery ON attempts (delivery, lease);
-- For the console. A push that arrives does not enter it.
CREATE INDEX attempts_undelivered ON attempts (outcome, lease) WHERE outcome <> 'delivered';

-- Callbacks that were refused when they were registered or checked.
CREATE TABLE refusals (
    key             BIGINT PRIMARY KEY,
    agent           TEXT COLLATE "C" NOT NULL,
    task            TEXT COLLATE "C",
    owner           TEXT COLLATE "C" NOT NULL,
    destination     TEXT COLLATE "C",
    layer           TEXT NOT NULL,
    reason          TEXT NOT NULL,
    message         TEXT NOT NULL,
    suggested_grant TEXT
);
CREATE INDEX refusals_by_task ON refusals (task, key);

-- When each of the policy's rules last decided something. `delivery` is null for a registration.
CREATE TABLE rule_uses (
    rule     BYTEA PRIMARY KEY,
    used_at  BIGINT NOT NULL,
    delivery BIGINT
);

CREATE TABLE backlogs (
    agent   TEXT COLLATE "C" NOT NULL,
    owner   TEXT COLLATE "C" NOT NULL,
    pending BIGINT NOT NULL,
    PRIMARY KEY (agent, owner)
);

-- Destinations that answered with Retry-After.
CREATE TABLE holds (
    destination TEXT COLLATE "C" PRIMARY KEY,
    held_until  BIGINT NOT NULL
);

CREATE TABLE idempotency (
    key         BIGINT PRIMARY KEY,
    hash        BYTEA NOT NULL UNIQUE,
    fingerprint BYTEA NOT NULL,
    answer      TEXT NOT NULL
);

-- These rows change with every delivery, so they are vacuumed by count and not by share.
ALTER TABLE configs SET (autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 10000);
ALTER TABLE deliveries SET (autovacuum_vacuum_scale_factor = 0.02);
