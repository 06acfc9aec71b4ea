-- Why the last attempt at a text failed. `error` is now part of the verdict, and has other causes too.
ALTER TABLE latentscan.documents RENAME error TO failure;

ALTER TABLE latentscan.documents
    ADD kind         text,                                  -- as it was sent; null: the namespace's default
    ADD file         text COLLATE "C",
    ADD file_key     text COLLATE "C" NOT NULL DEFAULT '',  -- a hash of `file`, short enough for the key; '' if it is no row
    ADD file_hash    text COLLATE "C",                      -- of the file's bytes, as the sender claims
    ADD unread       jsonb NOT NULL DEFAULT '[]',
    ADD unread_error text,                                  -- set unless the sender allowed the unread parts
    ADD copy_of      text COLLATE "C",
    ADD retired      boolean NOT NULL DEFAULT false,        -- its file no longer has this row, or its original changed
    -- With `verdict`, judge()'s answer, kept here to index it and to notice when it changes.
    ADD error        text,
    ADD reviewed     boolean NOT NULL DEFAULT false,
    ADD approved     boolean NOT NULL DEFAULT false,
    ADD spans        jsonb NOT NULL DEFAULT '[]',
    ADD passage_hash text COLLATE "C",
    -- Rows of two files may share an id, and even a text. Each is a document of its own.
    DROP CONSTRAINT documents_pkey,
    ADD PRIMARY KEY (namespace, id, content_hash, file_key);

-- One latest text for an id in a file. Writes ask for these arrays, which leaves the planner no worse index to choose.
DROP INDEX latentscan.documents_latest;
CREATE UNIQUE INDEX documents_latest ON latentscan.documents ((ARRAY[namespace, id]), file_key) WHERE latest;
DROP INDEX latentscan.documents_by_source;
CREATE INDEX documents_by_source ON latentscan.documents (source, processed_at) INCLUDE (namespace)
    WHERE source IS NOT NULL;
CREATE INDEX documents_by_file ON latentscan.documents ((ARRAY[namespace, file_key]), latest, sequence)
    WHERE file_key <> '';
CREATE INDEX documents_by_original ON latentscan.documents ((ARRAY[namespace, copy_of])) WHERE copy_of IS NOT NULL;
CREATE INDEX documents_of_instructions ON latentscan.documents (processed_at) WHERE kind = 'instructions';
CREATE INDEX documents_to_review ON latentscan.documents (namespace, passage_hash) INCLUDE (verdict, processed_at)
    WHERE latest AND verdict <> 'clean' AND NOT reviewed;

-- A passage is {start, end, disguise, question, score, hash}. The harm columns are null if only one question was asked.
ALTER TABLE latentscan.verdicts
    ADD rules             text COLLATE "C" NOT NULL DEFAULT '',  -- all that changes a score besides the bundle
    ADD near_misses       jsonb NOT NULL DEFAULT '[]',
    ADD harm_injected     boolean,
    ADD harm_score        double precision,
    ADD harm_layer_scores jsonb,
    ADD harm_votes        jsonb,
    ADD harm_spans        jsonb,
    ADD harm_near_misses  jsonb,
    ADD passage_hashes    text[];                                -- null if there is no passage at all
DROP INDEX latentscan.verdicts_injected;
CREATE INDEX verdicts_by_passage ON latentscan.verdicts USING gin (passage_hashes) WHERE passage_hashes IS NOT NULL;

-- A decision covers a text as one kind and, where something was not read, only within the file that held it.
ALTER TABLE latentscan.reviews
    ADD id        text COLLATE "C",                      -- the document that the person looked at
    ADD kind      text NOT NULL DEFAULT 'content',
    ADD file_hash text COLLATE "C" NOT NULL DEFAULT '';  -- '' if all was read
CREATE INDEX reviews_by_time ON latentscan.reviews (reviewed_at);

-- With a `file_key`, only that file's row is forgotten.
ALTER TABLE latentscan.tombstones
    ADD file     text COLLATE "C",
    ADD file_key text COLLATE "C" NOT NULL DEFAULT '',
    DROP CONSTRAINT tombstones_pkey,
    ADD PRIMARY KEY (namespace, id, file_key);

ALTER TABLE latentscan.bundles ADD withdrawn boolean NOT NULL DEFAULT false;  -- rolled back, and not promoted since

-- Each bundle's ladder of false-alarm rates.
CREATE TABLE latentscan.thresholds (
    bundle    text COLLATE "C" NOT NULL REFERENCES latentscan.bundles,
    kind      text NOT NULL,
    rate      double precision NOT NULL,
    threshold double precision,  -- null for the bundle's own, where its own flag stands
    PRIMARY KEY (bundle, kind, rate)
);

CREATE TABLE latentscan.policies (
    namespace        text COLLATE "C" PRIMARY KEY,
    kind             text NOT NULL CHECK (kind IN ('content', 'instructions')),
    false_alarm_rate double precision CHECK (false_alarm_rate > 0 AND false_alarm_rate < 1)  -- null: each bundle's own
);

CREATE TABLE latentscan.approvals (
    namespace    text COLLATE "C" NOT NULL,
    kind         text NOT NULL,
    passage_hash text COLLATE "C" NOT NULL,
    words        text,  -- null if the text was not kept, or every document that had them was forgotten
    approved_by  text NOT NULL,
    note         text,
    approved_at  timestamptz NOT NULL DEFAULT clock_timestamp(),
    PRIMARY KEY (namespace, kind, passage_hash)
);

-- Only ever added to: who changed a policy, approved or revoked a passage, or forgot a document.
CREATE TABLE latentscan.decisions (
    number     bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    decided_at timestamptz NOT NULL DEFAULT clock_timestamp(),
    namespace  text COLLATE "C" NOT NULL,
    action     text NOT NULL,
    subject    text COLLATE "C" NOT NULL,
    detail     text,
    decided_by text,
    note       text
);
CREATE INDEX decisions_by_time ON latentscan.decisions (decided_at);

-- One pass over a file. Its documents are stored in any order, so it is `whole` only when all have been counted.
CREATE TABLE latentscan.readings (
    number         bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    namespace      text COLLATE "C" NOT NULL,
    file           text COLLATE "C" NOT NULL,
    token          text COLLATE "C" NOT NULL,  -- the sender's name for it
    file_hash      text COLLATE "C",
    kind           text,
    first_sequence bigint NOT NULL,
    stored_parts   integer NOT NULL DEFAULT 0,
    parts          integer,                    -- known once the last has arrived
    whole          boolean NOT NULL GENERATED ALWAYS AS (stored_parts = parts IS TRUE) STORED,
    started_at     timestamptz NOT NULL DEFAULT clock_timestamp(),
    UNIQUE (namespace, file, token)
);

-- A later reading may take over a part's row in `documents`, so what it must not change is repeated here.
CREATE TABLE latentscan.reading_parts (
    reading      bigint NOT NULL REFERENCES latentscan.readings ON DELETE CASCADE,
    part         integer NOT NULL,
    id           text COLLATE "C" NOT NULL,
    content_hash text COLLATE "C",  -- null once it is forgotten
    file_key     text COLLATE "C" NOT NULL,
    kind         text,
    unread_error text,
    PRIMARY KEY (reading, part)
);

-- A row for each start of Postgres and each restore, when change numbers jump ahead (see lock_writes).
CREATE TABLE latentscan.feed_epochs (
    first_change    bigint PRIMARY KEY,
    previous_change bigint NOT NULL,
    server          text NOT NULL
);
