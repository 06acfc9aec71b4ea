-- A revoked key keeps its row, so that the name on an old decision never comes to mean someone else.
CREATE TABLE latentscan.api_keys (
    id                  bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    name                text COLLATE "C" NOT NULL UNIQUE,
    secret_hash         bytea NOT NULL UNIQUE,
    namespaces          text[],           -- null: every namespace
    rights              text[] NOT NULL,
    requests_per_minute integer NOT NULL,
    created_at          timestamptz NOT NULL DEFAULT now(),
    revoked_at          timestamptz
);

-- Each key's requests in its current minute, counted by all servers. Unlogged, so that counting waits for no disk.
CREATE UNLOGGED TABLE latentscan.key_usage (
    key_id      bigint PRIMARY KEY,
    minute_ends timestamptz NOT NULL,
    requests    integer NOT NULL
);

CREATE TABLE latentscan.webhooks (
    id           bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    name         text COLLATE "C" NOT NULL UNIQUE,
    url          text NOT NULL,
    secret       text NOT NULL,           -- signs each request, so it cannot be kept hashed
    namespaces   text[],                  -- null: every namespace
    events       text[] NOT NULL,
    format       text NOT NULL,
    with_text    boolean NOT NULL,
    position     bigint NOT NULL,         -- every change up to this one was delivered, or called for no alert
    due_at       timestamptz NOT NULL DEFAULT now(),  -- the end of a sender's turn, or of the pause after a failure
    turn         bigint NOT NULL DEFAULT 0,           -- counts turns, so that a sender can tell that it lost its own
    failures     integer NOT NULL DEFAULT 0,          -- in a row
    error        text,
    delivered_at timestamptz
);

-- Signs the review pages' cookies. It is kept here so that all servers agree with nothing to configure.
CREATE TABLE latentscan.cookie_secret (
    single boolean PRIMARY KEY DEFAULT true CHECK (single),
    secret text NOT NULL
);
INSERT INTO latentscan.cookie_secret (secret) VALUES (replace(gen_random_uuid()::text || gen_random_uuid()::text, '-', ''));
