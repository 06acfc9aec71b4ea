-- Keys use the "C" collation: it is the quickest, and no upgrade of the system's locales can corrupt its indexes.

-- Numbers the change feed. Writers take turns (see lock_writes), so numbers become visible in order.
CREATE SEQUENCE latentscan.change_numbers;

-- A row for each text that was sent under an id. `latest` marks the one that was enqueued last.
CREATE TABLE latentscan.documents (
    namespace    text COLLATE "C" NOT NULL,
    id           text COLLATE "C" NOT NULL,
    content_hash text COLLATE "C" NOT NULL,
    sequence     bigint NOT NULL,       -- its place in the queue's order
    latest       boolean NOT NULL,
    verdict      text NOT NULL,         -- resolve()'s answer, kept here to index it and to notice when it changes
    error        text,                  -- why the last attempt at this text failed
    malformed    boolean NOT NULL,      -- nothing to scan: an unreadable file, or a bad entry whose dump is its text
    source       text COLLATE "C",
    metadata     jsonb NOT NULL,
    locations    jsonb NOT NULL,        -- [[start, "page 1"], ...]
    enqueued_at  timestamptz NOT NULL,
    processed_at timestamptz NOT NULL,
    change       bigint NOT NULL,
    changed_at   timestamptz NOT NULL,
    cause        text NOT NULL,
    PRIMARY KEY (namespace, id, content_hash)
);
-- One latest text a document. Writes ask for this array, which leaves the planner no worse index to choose.
CREATE UNIQUE INDEX documents_latest ON latentscan.documents ((ARRAY[namespace, id])) WHERE latest;
CREATE INDEX documents_by_hash ON latentscan.documents (content_hash);
CREATE INDEX documents_by_change ON latentscan.documents (change);
CREATE INDEX documents_by_time ON latentscan.documents (processed_at);
CREATE INDEX documents_by_namespace ON latentscan.documents (namespace, processed_at);
CREATE INDEX documents_by_source ON latentscan.documents (source, processed_at) WHERE source IS NOT NULL;
CREATE INDEX documents_by_verdict ON latentscan.documents (verdict, processed_at) WHERE verdict <> 'clean';
CREATE INDEX documents_by_metadata ON latentscan.documents USING gin (metadata jsonb_path_ops);

-- Postgres cannot hold NUL or a lone surrogate in `text`. There each becomes one U+FFFD, so that spans still fit,
-- and `exact` keeps the original's bytes.
CREATE TABLE latentscan.texts (
    content_hash text COLLATE "C" PRIMARY KEY,
    text         text NOT NULL,
    exact        bytea,
    last_seen_at timestamptz NOT NULL
);
CREATE INDEX texts_by_age ON latentscan.texts (last_seen_at);

CREATE TABLE latentscan.verdicts (
    content_hash text COLLATE "C" NOT NULL,
    bundle       text COLLATE "C" NOT NULL,
    injected     boolean NOT NULL,
    score        double precision NOT NULL,
    layer_scores jsonb NOT NULL,
    votes        jsonb NOT NULL,
    radius       double precision,
    spans        jsonb NOT NULL,
    tokens       integer NOT NULL,
    scored_at    timestamptz NOT NULL,
    counts_from  integer NOT NULL,      -- 0, or for a shadow's verdict the activation that its bundle must reach
    PRIMARY KEY (content_hash, bundle)
);
CREATE INDEX verdicts_by_bundle ON latentscan.verdicts (bundle, scored_at);
CREATE INDEX verdicts_by_score ON latentscan.verdicts (score);
CREATE INDEX verdicts_injected ON latentscan.verdicts (bundle) WHERE injected;

-- Only ever added to. The last decision about a text stands; a null verdict withdraws the one before.
CREATE TABLE latentscan.reviews (
    number       bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    namespace    text COLLATE "C" NOT NULL,
    content_hash text COLLATE "C" NOT NULL,
    verdict      text CHECK (verdict IN ('clean', 'injected')),
    reviewer     text NOT NULL,
    note         text,
    reviewed_at  timestamptz NOT NULL DEFAULT clock_timestamp()
);
CREATE INDEX reviews_by_text ON latentscan.reviews (content_hash, namespace, number);

-- What is left of a forgotten document: entries up to `sequence` are dropped on arrival.
CREATE TABLE latentscan.tombstones (
    namespace  text COLLATE "C" NOT NULL,
    id         text COLLATE "C" NOT NULL,
    sequence   bigint NOT NULL,
    change     bigint NOT NULL,
    changed_at timestamptz NOT NULL,
    PRIMARY KEY (namespace, id)
);
CREATE INDEX tombstones_by_change ON latentscan.tombstones (change);

CREATE TABLE latentscan.bundles (
    version       text COLLATE "C" PRIMARY KEY,
    digest        text NOT NULL,
    activation    integer NOT NULL DEFAULT 0,     -- 0: never active. Each promotion or rollback takes the next number
    awaits_rescan boolean NOT NULL DEFAULT false  -- withdrawn, and the texts that only it saw are not all queued yet
);

-- One row, which follows the registry.
CREATE TABLE latentscan.mirror (
    single             boolean PRIMARY KEY DEFAULT true CHECK (single),
    active             text COLLATE "C" REFERENCES latentscan.bundles,
    pointer_changed_at timestamptz
);
INSERT INTO latentscan.mirror DEFAULT VALUES;

CREATE TABLE latentscan.rescan_queue (
    shadow        text COLLATE "C" NOT NULL DEFAULT '',  -- the shadow version that is to score it; '': the active one
    content_hash  text COLLATE "C" NOT NULL REFERENCES latentscan.texts ON DELETE CASCADE,
    attempts      smallint NOT NULL DEFAULT 0,
    claimed_until timestamptz,
    error         text,
    PRIMARY KEY (shadow, content_hash)
);
CREATE INDEX rescan_queue_by_hash ON latentscan.rescan_queue (content_hash);
