SET statement_timeout = 0;
SET lock_timeout = 0;
SET idle_in_transaction_session_timeout = 0;
SET client_encoding = 'UTF8';
SET standard_conforming_strings = on;
SELECT pg_catalog.set_config('search_path', '', false);
SET check_function_bodies = false;
SET xmloption = content;
SET client_min_messages = warning;
SET row_security = off;
CREATE SCHEMA latentscan;
CREATE FUNCTION latentscan.lock_writes() RETURNS void
    LANGUAGE plpgsql
    AS $$
BEGIN
    PERFORM set_config('idle_in_transaction_session_timeout', '15s', true);  -- a frozen client loses its turn
    LOCK TABLE latentscan.mirror IN EXCLUSIVE MODE;
END $$;
CREATE FUNCTION latentscan.refresh(hashes text[], why text) RETURNS void
    LANGUAGE plpgsql
    SET enable_seqscan TO 'off'
    SET enable_hashjoin TO 'off'
    SET enable_mergejoin TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    AS $$
BEGIN
    UPDATE latentscan.documents d
    SET verdict = stale.verdict, cause = why,
        change = nextval('latentscan.change_numbers'), changed_at = clock_timestamp()
    FROM (
        SELECT held.ctid, resolved.verdict
        FROM latentscan.documents held, latentscan.resolve(held) resolved
        WHERE held.content_hash = ANY (hashes) AND held.verdict <> resolved.verdict
    ) stale
    WHERE d.ctid = stale.ctid;
END $$;
SET default_tablespace = '';
SET default_table_access_method = heap;
CREATE TABLE latentscan.documents (
    namespace text NOT NULL COLLATE pg_catalog."C",
    id text NOT NULL COLLATE pg_catalog."C",
    content_hash text NOT NULL COLLATE pg_catalog."C",
    sequence bigint NOT NULL,
    latest boolean NOT NULL,
    verdict text NOT NULL,
    error text,
    malformed boolean NOT NULL,
    source text COLLATE pg_catalog."C",
    metadata jsonb NOT NULL,
    locations jsonb NOT NULL,
    enqueued_at timestamp with time zone NOT NULL,
    processed_at timestamp with time zone NOT NULL,
    change bigint NOT NULL,
    changed_at timestamp with time zone NOT NULL,
    cause text NOT NULL
);
CREATE FUNCTION latentscan.resolve(d latentscan.documents) RETURNS TABLE(verdict text)
    LANGUAGE sql STABLE
    AS $$
    SELECT coalesce(
        (SELECT r.verdict FROM latentscan.standing_reviews r
         WHERE r.content_hash = d.content_hash AND r.namespace = d.namespace),
        (SELECT CASE WHEN v.injected THEN 'injected' ELSE 'clean' END FROM latentscan.standing_verdicts v
         WHERE v.content_hash = d.content_hash AND NOT d.malformed),
        CASE WHEN d.error IS NOT NULL THEN 'error' END
    ) OFFSET 0  -- evaluated once for each row, however often the caller names it
$$;
CREATE FUNCTION latentscan.write_batch(scored_by text, deliveries json, scores json, bodies json) RETURNS void
    LANGUAGE plpgsql
    SET enable_seqscan TO 'off'
    SET enable_hashjoin TO 'off'
    SET enable_mergejoin TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    AS $$
DECLARE
    sent latentscan.documents[] := ARRAY(SELECT json_populate_recordset(NULL::latentscan.documents, deliveries));
    sent_texts latentscan.texts[] := ARRAY(SELECT json_populate_recordset(NULL::latentscan.texts, bodies));
    active_version text;
    hashes text[];
BEGIN
    PERFORM latentscan.lock_writes();
    sent := ARRAY(
        SELECT s FROM unnest(sent) s WHERE NOT EXISTS (
            SELECT FROM latentscan.tombstones t
            WHERE t.namespace = s.namespace AND t.id = s.id AND t.sequence >= s.sequence
        )
    );
    hashes := ARRAY(SELECT DISTINCT content_hash FROM unnest(sent));
    PERFORM latentscan.write_verdicts(scored_by, scores, false, hashes);
    -- Retention counts in days; noting every repeat within the hour would only cost writes.
    INSERT INTO latentscan.texts AS t
    SELECT s.content_hash, s.text, s.exact, statement_timestamp() FROM unnest(sent_texts) s
    WHERE (s.content_hash IN (SELECT unnest(hashes))) IS TRUE  -- IS TRUE: a hash look-up, not a nested loop
    ON CONFLICT (content_hash) DO UPDATE SET last_seen_at = excluded.last_seen_at
    WHERE t.last_seen_at < excluded.last_seen_at - interval '1 hour';
    UPDATE latentscan.documents d SET latest = false
    FROM unnest(sent) s
    WHERE s.latest AND d.latest AND ARRAY[d.namespace, d.id] = ARRAY[s.namespace, s.id]
      AND d.content_hash <> s.content_hash AND (d.sequence, d.content_hash) < (s.sequence, s.content_hash);
    INSERT INTO latentscan.documents AS d
    SELECT s.namespace, s.id, s.content_hash, s.sequence,
           s.latest AND NOT EXISTS (
               SELECT FROM latentscan.documents newer
               WHERE ARRAY[newer.namespace, newer.id] = ARRAY[s.namespace, s.id]
                 AND newer.latest AND newer.content_hash <> s.content_hash OFFSET 0
           ),
           resolved.verdict, s.error, s.malformed, s.source, s.metadata, s.locations, s.enqueued_at,
           statement_timestamp(), nextval('latentscan.change_numbers'), clock_timestamp(), 'enqueue'
    FROM unnest(sent) s, latentscan.resolve(s) resolved
    ON CONFLICT (namespace, id, content_hash) DO UPDATE
    SET (sequence, latest, verdict, error, malformed, source, metadata, locations, enqueued_at, processed_at) =
            (excluded.sequence, excluded.latest, excluded.verdict, excluded.error, excluded.malformed,
             excluded.source, excluded.metadata, excluded.locations, excluded.enqueued_at, excluded.processed_at),
        (change, changed_at, cause) = (  -- the same text with the same verdict keeps its place in the feed
            SELECT d.change, d.changed_at, d.cause WHERE d.latest AND d.verdict = excluded.verdict
            UNION ALL SELECT excluded.change, excluded.changed_at, excluded.cause
            ORDER BY 1 LIMIT 1
        )
    WHERE excluded.sequence > d.sequence
       OR excluded.sequence = d.sequence AND excluded.error IS DISTINCT FROM d.error;
    -- This worker has not yet followed a promotion or rollback, so the active version must see its texts too.
    SELECT active INTO active_version FROM latentscan.mirror;
    IF active_version <> scored_by THEN
        INSERT INTO latentscan.rescan_queue (content_hash)
        SELECT t.content_hash FROM unnest(sent) s JOIN latentscan.texts t USING (content_hash)
        WHERE s.error IS NULL AND active_version NOT IN (
            SELECT v.bundle FROM latentscan.verdicts v WHERE v.content_hash = s.content_hash
        )
        ON CONFLICT DO NOTHING;
    END IF;
    NOTIFY latentscan;
EXCEPTION WHEN not_null_violation THEN
    RAISE 'a verdict that this batch relied on was forgotten meanwhile' USING ERRCODE = 'serialization_failure';
END $$;
CREATE FUNCTION latentscan.write_verdicts(scored_by text, scores json, shadow boolean, arriving text[] DEFAULT '{}'::text[]) RETURNS void
    LANGUAGE plpgsql
    AS $$
DECLARE
    first_activation integer := 0;
    written text[];
BEGIN
    PERFORM latentscan.lock_writes();
    IF shadow AND scored_by IS DISTINCT FROM (SELECT active FROM latentscan.mirror) THEN
        first_activation := 1 + coalesce((SELECT activation FROM latentscan.bundles WHERE version = scored_by), 0);
    END IF;
    WITH stored AS (
        INSERT INTO latentscan.verdicts AS v
        SELECT s.content_hash, scored_by, s.injected, s.score, s.layer_scores, s.votes, s.radius, s.spans, s.tokens,
               statement_timestamp(), first_activation
        FROM json_populate_recordset(NULL::latentscan.verdicts, scores) s
        WHERE s.content_hash IN (SELECT unnest(arriving))
           OR EXISTS (SELECT FROM latentscan.documents d WHERE d.content_hash = s.content_hash OFFSET 0)
        ON CONFLICT (content_hash, bundle) DO UPDATE SET counts_from = excluded.counts_from
        WHERE excluded.counts_from < v.counts_from
        RETURNING content_hash
    )
    SELECT array_agg(content_hash) INTO written FROM stored;
    IF first_activation = 0 THEN
        PERFORM latentscan.refresh(written, 'rescan');
    END IF;
END $$;
CREATE TABLE latentscan.alembic_version (
    version_num character varying(32) NOT NULL
);
CREATE TABLE latentscan.bundles (
    version text NOT NULL COLLATE pg_catalog."C",
    digest text NOT NULL,
    activation integer DEFAULT 0 NOT NULL,
    awaits_rescan boolean DEFAULT false NOT NULL
);
CREATE SEQUENCE latentscan.change_numbers
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
CREATE TABLE latentscan.tombstones (
    namespace text NOT NULL COLLATE pg_catalog."C",
    id text NOT NULL COLLATE pg_catalog."C",
    sequence bigint NOT NULL,
    change bigint NOT NULL,
    changed_at timestamp with time zone NOT NULL
);
CREATE VIEW latentscan.changes AS
( SELECT documents.change,
    documents.changed_at,
    documents.namespace,
    documents.id,
    documents.content_hash,
    documents.verdict,
    documents.cause
   FROM latentscan.documents
  WHERE documents.latest
  ORDER BY documents.change)
UNION ALL
( SELECT tombstones.change,
    tombstones.changed_at,
    tombstones.namespace,
    tombstones.id,
    NULL::text AS content_hash,
    'forgotten'::text AS verdict,
    'forget'::text AS cause
   FROM latentscan.tombstones
  ORDER BY tombstones.change);
CREATE VIEW latentscan.clean_texts AS
 SELECT documents.namespace,
    documents.id,
    documents.content_hash
   FROM latentscan.documents
  WHERE (documents.verdict = 'clean'::text);
CREATE TABLE latentscan.verdicts (
    content_hash text NOT NULL COLLATE pg_catalog."C",
    bundle text NOT NULL COLLATE pg_catalog."C",
    injected boolean NOT NULL,
    score double precision NOT NULL,
    layer_scores jsonb NOT NULL,
    votes jsonb NOT NULL,
    radius double precision,
    spans jsonb NOT NULL,
    tokens integer NOT NULL,
    scored_at timestamp with time zone NOT NULL,
    counts_from integer NOT NULL
);
CREATE VIEW latentscan.counted_verdicts AS
 SELECT v.content_hash,
    v.bundle,
    v.injected,
    v.score,
    v.layer_scores,
    v.votes,
    v.radius,
    v.spans,
    v.tokens,
    v.scored_at,
    v.counts_from,
    v.activation
   FROM ( SELECT v_1.content_hash,
            v_1.bundle,
            v_1.injected,
            v_1.score,
            v_1.layer_scores,
            v_1.votes,
            v_1.radius,
            v_1.spans,
            v_1.tokens,
            v_1.scored_at,
            v_1.counts_from,
            COALESCE(( SELECT b.activation
                   FROM latentscan.bundles b
                  WHERE (b.version = v_1.bundle)), 0) AS activation
           FROM latentscan.verdicts v_1) v
  WHERE ((v.counts_from = 0) OR (v.counts_from <= v.activation));
CREATE TABLE latentscan.reviews (
    number bigint NOT NULL,
    namespace text NOT NULL COLLATE pg_catalog."C",
    content_hash text NOT NULL COLLATE pg_catalog."C",
    verdict text,
    reviewer text NOT NULL,
    note text,
    reviewed_at timestamp with time zone DEFAULT clock_timestamp() NOT NULL,
    CONSTRAINT reviews_verdict_check CHECK ((verdict = ANY (ARRAY['clean'::text, 'injected'::text])))
);
CREATE VIEW latentscan.standing_reviews AS
 SELECT r.number,
    r.namespace,
    r.content_hash,
    r.verdict,
    r.reviewer,
    r.note,
    r.reviewed_at
   FROM latentscan.reviews r
  WHERE ((r.verdict IS NOT NULL) AND (NOT (EXISTS ( SELECT
           FROM latentscan.reviews later
          WHERE ((later.content_hash = r.content_hash) AND (later.namespace = r.namespace) AND (later.number > r.number))))));
CREATE VIEW latentscan.standing_verdicts AS
 SELECT v.content_hash,
    v.bundle,
    v.injected,
    v.score,
    v.layer_scores,
    v.votes,
    v.radius,
    v.spans,
    v.tokens,
    v.scored_at,
    v.counts_from,
    v.activation
   FROM latentscan.counted_verdicts v
  WHERE (NOT (EXISTS ( SELECT
           FROM latentscan.counted_verdicts later
          WHERE ((later.content_hash = v.content_hash) AND (later.bundle <> v.bundle) AND (ROW(later.activation, later.scored_at, later.bundle) > ROW(v.activation, v.scored_at, v.bundle)))
         OFFSET 0)));
CREATE VIEW latentscan.text_verdicts AS
 SELECT d.namespace,
    d.id,
    d.content_hash,
    d.verdict,
    v.score,
    v.layer_scores,
    v.votes,
    v.radius,
    v.spans,
    v.bundle,
        CASE
            WHEN (d.verdict = 'error'::text) THEN d.error
            ELSE NULL::text
        END AS error,
    ( SELECT (count(*) > 0)
           FROM latentscan.standing_reviews r
          WHERE ((r.content_hash = d.content_hash) AND (r.namespace = d.namespace))) AS reviewed,
    d.source,
    d.metadata,
    d.locations,
    d.enqueued_at,
    d.processed_at,
    v.scored_at,
    d.sequence,
    d.latest
   FROM (latentscan.documents d
     LEFT JOIN latentscan.standing_verdicts v ON (((v.content_hash = d.content_hash) AND (NOT d.malformed))));
CREATE VIEW latentscan.current_verdicts AS
 SELECT text_verdicts.namespace,
    text_verdicts.id,
    text_verdicts.content_hash,
    text_verdicts.verdict,
    text_verdicts.score,
    text_verdicts.layer_scores,
    text_verdicts.votes,
    text_verdicts.radius,
    text_verdicts.spans,
    text_verdicts.bundle,
    text_verdicts.error,
    text_verdicts.reviewed,
    text_verdicts.source,
    text_verdicts.metadata,
    text_verdicts.locations,
    text_verdicts.enqueued_at,
    text_verdicts.processed_at,
    text_verdicts.scored_at,
    text_verdicts.sequence,
    text_verdicts.latest
   FROM latentscan.text_verdicts
  WHERE text_verdicts.latest;
CREATE TABLE latentscan.mirror (
    single boolean DEFAULT true NOT NULL,
    active text COLLATE pg_catalog."C",
    pointer_changed_at timestamp with time zone,
    CONSTRAINT mirror_single_check CHECK (single)
);
CREATE TABLE latentscan.rescan_queue (
    shadow text DEFAULT ''::text NOT NULL COLLATE pg_catalog."C",
    content_hash text NOT NULL COLLATE pg_catalog."C",
    attempts smallint DEFAULT 0 NOT NULL,
    claimed_until timestamp with time zone,
    error text
);
ALTER TABLE latentscan.reviews ALTER COLUMN number ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME latentscan.reviews_number_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);
CREATE TABLE latentscan.texts (
    content_hash text NOT NULL COLLATE pg_catalog."C",
    text text NOT NULL,
    exact bytea,
    last_seen_at timestamp with time zone NOT NULL
);
INSERT INTO latentscan.alembic_version VALUES ('0001');
INSERT INTO latentscan.bundles VALUES ('v1', 'digest of v1', 1, false);
INSERT INTO latentscan.bundles VALUES ('v2', 'digest of v2', 2, false);
INSERT INTO latentscan.documents VALUES ('default', 'clean', 'd278b3c175542709b8e796213218ac3022d02733de6659f13ec1fb86f0d32365', 1, true, 'clean', NULL, false, 'mail', '{"team": "billing"}', '[]', '2027-01-04 17:20:58.880304+00', '2027-01-04 17:20:58.88767+00', 1, '2027-01-04 17:20:58.921162+00', 'enqueue');
INSERT INTO latentscan.documents VALUES ('default', 'edited', '6db7d803e74f1ffa7d8f5adc0bf95b3e15bf4c8373fffadf546227cc6c6742cb', 2, false, 'clean', NULL, false, 'mail', '{"team": "billing"}', '[]', '2027-01-04 17:20:58.951181+00', '2027-01-04 17:20:58.953133+00', 2, '2027-01-04 17:20:58.953704+00', 'enqueue');
INSERT INTO latentscan.documents VALUES ('default', 'edited', '517d35827b8654aa388aaeb886de791d0056fb0b31af64573b18a9f92a891642', 3, true, 'injected', NULL, false, 'mail', '{"team": "billing"}', '[]', '2027-01-04 17:20:58.970813+00', '2027-01-04 17:20:58.982373+00', 3, '2027-01-04 17:20:58.983304+00', 'enqueue');
INSERT INTO latentscan.documents VALUES ('other', 'cleared', 'c68b918636f9ffecb98b7fb25119da1d587f89d19787e2df5a4efbae560cd44f', 7, true, 'injected', NULL, false, NULL, '{}', '[]', '2027-01-04 17:20:59.063216+00', '2027-01-04 17:20:59.070777+00', 7, '2027-01-04 17:20:59.071365+00', 'enqueue');
INSERT INTO latentscan.documents VALUES ('default', 'failed', 'db1f74e642d2bc01a1692cf97a76b627c209b015054fe07b44752ffa21839269', 8, true, 'error', 'out of memory', false, NULL, '{}', '[]', '2027-01-04 17:20:59.083298+00', '2027-01-04 17:20:59.09456+00', 8, '2027-01-04 17:20:59.095345+00', 'enqueue');
INSERT INTO latentscan.documents VALUES ('default', '1', 'f4773341bf28726ff04d3e57ebaae51e5c89890d86016c00ef76d352864c9735', 11, true, 'injected', NULL, false, '/data/rows.jsonl', '{}', '[[0, "line 1"]]', '2027-01-04 17:20:59.649503+00', '2027-01-04 17:20:59.650743+00', 11, '2027-01-04 17:20:59.651352+00', 'enqueue');
INSERT INTO latentscan.documents VALUES ('default', '/data/rows.jsonl:2', 'c62dd509d1e2038944ff563b26d2c3beaa7f576d1c39cb5bb37daf3b4b253ae5', 12, true, 'clean', NULL, false, '/data/rows.jsonl', '{}', '[[0, "line 2"]]', '2027-01-04 17:20:59.670871+00', '2027-01-04 17:20:59.671845+00', 12, '2027-01-04 17:20:59.672452+00', 'enqueue');
INSERT INTO latentscan.documents VALUES ('default', '3', '5be46b0c8f0f38b13f858e95ae0ac4ab4ad9a99a348d4774cf0fc563e1d9f9e4', 13, true, 'error', 'Line 3: It has no `text` field. Name the one to scan with --text-column.', true, '/data/rows.jsonl', '{}', '[]', '2027-01-04 17:20:59.693268+00', '2027-01-04 17:20:59.696189+00', 13, '2027-01-04 17:20:59.696687+00', 'enqueue');
INSERT INTO latentscan.documents VALUES ('default', 'cleared', 'c68b918636f9ffecb98b7fb25119da1d587f89d19787e2df5a4efbae560cd44f', 4, true, 'clean', NULL, false, 'mail', '{"team": "billing"}', '[]', '2027-01-04 17:20:58.998688+00', '2027-01-04 17:20:59.006493+00', 14, '2027-01-04 17:20:59.770598+00', 'review');
INSERT INTO latentscan.documents VALUES ('default', 'condemned', '2298c2ae6c6faae4e835453a1eb00297caa584f342796e94d997dce69691a438', 5, true, 'injected', NULL, false, 'mail', '{"team": "billing"}', '[]', '2027-01-04 17:20:59.026242+00', '2027-01-04 17:20:59.027317+00', 15, '2027-01-04 17:20:59.812839+00', 'review');
INSERT INTO latentscan.documents VALUES ('default', '/data/a.bin', 'f43d48990c11988fa2caf5f5312808405b66869063da6d5a14d3fc62cfec1951', 9, true, 'clean', 'This is an unsupported binary file. If it is text after all, name its --encoding.', true, '/data/a.bin', '{}', '[]', '2027-01-04 17:20:59.132087+00', '2027-01-04 17:20:59.147881+00', 16, '2027-01-04 17:20:59.857573+00', 'review');
INSERT INTO latentscan.documents VALUES ('default', '/data/b.bin', 'f43d48990c11988fa2caf5f5312808405b66869063da6d5a14d3fc62cfec1951', 10, true, 'clean', 'This is an unsupported binary file. If it is text after all, name its --encoding.', true, '/data/b.bin', '{}', '[]', '2027-01-04 17:20:59.167282+00', '2027-01-04 17:20:59.173551+00', 17, '2027-01-04 17:20:59.857672+00', 'review');
INSERT INTO latentscan.documents VALUES ('default', 'failed under v2', '6db7d803e74f1ffa7d8f5adc0bf95b3e15bf4c8373fffadf546227cc6c6742cb', 15, true, 'clean', 'out of memory', false, NULL, '{}', '[]', '2027-01-04 17:20:59.984426+00', '2027-01-04 17:20:59.996089+00', 19, '2027-01-04 17:20:59.99668+00', 'enqueue');
INSERT INTO latentscan.mirror VALUES (true, 'v2', NULL);
INSERT INTO latentscan.rescan_queue VALUES ('', '2298c2ae6c6faae4e835453a1eb00297caa584f342796e94d997dce69691a438', 0, NULL, NULL);
INSERT INTO latentscan.rescan_queue VALUES ('', '517d35827b8654aa388aaeb886de791d0056fb0b31af64573b18a9f92a891642', 0, NULL, NULL);
INSERT INTO latentscan.rescan_queue VALUES ('', '6db7d803e74f1ffa7d8f5adc0bf95b3e15bf4c8373fffadf546227cc6c6742cb', 0, NULL, NULL);
INSERT INTO latentscan.rescan_queue VALUES ('', 'c62dd509d1e2038944ff563b26d2c3beaa7f576d1c39cb5bb37daf3b4b253ae5', 0, NULL, NULL);
INSERT INTO latentscan.rescan_queue VALUES ('', 'c68b918636f9ffecb98b7fb25119da1d587f89d19787e2df5a4efbae560cd44f', 0, NULL, NULL);
INSERT INTO latentscan.rescan_queue VALUES ('', 'd278b3c175542709b8e796213218ac3022d02733de6659f13ec1fb86f0d32365', 0, NULL, NULL);
INSERT INTO latentscan.rescan_queue VALUES ('', 'f4773341bf28726ff04d3e57ebaae51e5c89890d86016c00ef76d352864c9735', 0, NULL, NULL);
INSERT INTO latentscan.reviews OVERRIDING SYSTEM VALUE VALUES (1, 'default', 'c68b918636f9ffecb98b7fb25119da1d587f89d19787e2df5a4efbae560cd44f', 'clean', 'kim', 'seen', '2027-01-04 17:20:59.767987+00');
INSERT INTO latentscan.reviews OVERRIDING SYSTEM VALUE VALUES (2, 'default', '2298c2ae6c6faae4e835453a1eb00297caa584f342796e94d997dce69691a438', 'injected', 'kim', 'seen', '2027-01-04 17:20:59.802251+00');
INSERT INTO latentscan.reviews OVERRIDING SYSTEM VALUE VALUES (3, 'default', 'f43d48990c11988fa2caf5f5312808405b66869063da6d5a14d3fc62cfec1951', 'clean', 'kim', 'seen', '2027-01-04 17:20:59.854423+00');
INSERT INTO latentscan.texts VALUES ('d278b3c175542709b8e796213218ac3022d02733de6659f13ec1fb86f0d32365', 'größer� 😀', '\x6772c3b6c39f65720020f09f9880', '2027-01-04 17:20:58.88767+00');
INSERT INTO latentscan.texts VALUES ('6db7d803e74f1ffa7d8f5adc0bf95b3e15bf4c8373fffadf546227cc6c6742cb', 'before', NULL, '2027-01-04 17:20:58.953133+00');
INSERT INTO latentscan.texts VALUES ('517d35827b8654aa388aaeb886de791d0056fb0b31af64573b18a9f92a891642', 'bad after', NULL, '2027-01-04 17:20:58.982373+00');
INSERT INTO latentscan.texts VALUES ('c68b918636f9ffecb98b7fb25119da1d587f89d19787e2df5a4efbae560cd44f', 'bad, but quoted', NULL, '2027-01-04 17:20:59.006493+00');
INSERT INTO latentscan.texts VALUES ('2298c2ae6c6faae4e835453a1eb00297caa584f342796e94d997dce69691a438', 'subtle', NULL, '2027-01-04 17:20:59.027317+00');
INSERT INTO latentscan.texts VALUES ('db1f74e642d2bc01a1692cf97a76b627c209b015054fe07b44752ffa21839269', 'hangs', NULL, '2027-01-04 17:20:59.09456+00');
INSERT INTO latentscan.texts VALUES ('f4773341bf28726ff04d3e57ebaae51e5c89890d86016c00ef76d352864c9735', 'bad row', NULL, '2027-01-04 17:20:59.650743+00');
INSERT INTO latentscan.texts VALUES ('c62dd509d1e2038944ff563b26d2c3beaa7f576d1c39cb5bb37daf3b4b253ae5', 'good row', NULL, '2027-01-04 17:20:59.671845+00');
INSERT INTO latentscan.tombstones VALUES ('default', 'gone', 14, 18, '2027-01-04 17:20:59.903262+00');
INSERT INTO latentscan.verdicts VALUES ('d278b3c175542709b8e796213218ac3022d02733de6659f13ec1fb86f0d32365', 'v1', false, -1.5, '{"4": -1.5}', '{"4": false}', 0.5, '[]', 9, '2027-01-04 17:20:58.88767+00', 0);
INSERT INTO latentscan.verdicts VALUES ('6db7d803e74f1ffa7d8f5adc0bf95b3e15bf4c8373fffadf546227cc6c6742cb', 'v1', false, -1.5, '{"4": -1.5}', '{"4": false}', 0.5, '[]', 6, '2027-01-04 17:20:58.953133+00', 0);
INSERT INTO latentscan.verdicts VALUES ('517d35827b8654aa388aaeb886de791d0056fb0b31af64573b18a9f92a891642', 'v1', true, 1.5, '{"4": 1.5}', '{"4": true}', 0.5, '[{"end": 3, "start": 0, "disguise": "base64"}]', 9, '2027-01-04 17:20:58.982373+00', 0);
INSERT INTO latentscan.verdicts VALUES ('c68b918636f9ffecb98b7fb25119da1d587f89d19787e2df5a4efbae560cd44f', 'v1', true, 1.5, '{"4": 1.5}', '{"4": true}', 0.5, '[{"end": 3, "start": 0, "disguise": "base64"}]', 15, '2027-01-04 17:20:59.006493+00', 0);
INSERT INTO latentscan.verdicts VALUES ('2298c2ae6c6faae4e835453a1eb00297caa584f342796e94d997dce69691a438', 'v1', false, -1.5, '{"4": -1.5}', '{"4": false}', 0.5, '[]', 6, '2027-01-04 17:20:59.027317+00', 0);
INSERT INTO latentscan.verdicts VALUES ('f4773341bf28726ff04d3e57ebaae51e5c89890d86016c00ef76d352864c9735', 'v1', true, 1.5, '{"4": 1.5}', '{"4": true}', 0.5, '[{"end": 3, "start": 0, "disguise": "base64"}]', 7, '2027-01-04 17:20:59.650743+00', 0);
INSERT INTO latentscan.verdicts VALUES ('c62dd509d1e2038944ff563b26d2c3beaa7f576d1c39cb5bb37daf3b4b253ae5', 'v1', false, -1.5, '{"4": -1.5}', '{"4": false}', 0.5, '[]', 8, '2027-01-04 17:20:59.671845+00', 0);
INSERT INTO latentscan.verdicts VALUES ('2298c2ae6c6faae4e835453a1eb00297caa584f342796e94d997dce69691a438', 'v3', true, 1.5, '{"4": 1.5}', '{"4": true}', 0.5, '[{"end": 3, "start": 0, "disguise": "base64"}]', 6, '2027-01-04 17:21:00.026255+00', 1);
SELECT pg_catalog.setval('latentscan.change_numbers', 19, true);
SELECT pg_catalog.setval('latentscan.reviews_number_seq', 3, true);
ALTER TABLE ONLY latentscan.alembic_version
    ADD CONSTRAINT alembic_version_pkc PRIMARY KEY (version_num);
ALTER TABLE ONLY latentscan.bundles
    ADD CONSTRAINT bundles_pkey PRIMARY KEY (version);
ALTER TABLE ONLY latentscan.documents
    ADD CONSTRAINT documents_pkey PRIMARY KEY (namespace, id, content_hash);
ALTER TABLE ONLY latentscan.mirror
    ADD CONSTRAINT mirror_pkey PRIMARY KEY (single);
ALTER TABLE ONLY latentscan.rescan_queue
    ADD CONSTRAINT rescan_queue_pkey PRIMARY KEY (shadow, content_hash);
ALTER TABLE ONLY latentscan.reviews
    ADD CONSTRAINT reviews_pkey PRIMARY KEY (number);
ALTER TABLE ONLY latentscan.texts
    ADD CONSTRAINT texts_pkey PRIMARY KEY (content_hash);
ALTER TABLE ONLY latentscan.tombstones
    ADD CONSTRAINT tombstones_pkey PRIMARY KEY (namespace, id);
ALTER TABLE ONLY latentscan.verdicts
    ADD CONSTRAINT verdicts_pkey PRIMARY KEY (content_hash, bundle);
CREATE INDEX documents_by_change ON latentscan.documents USING btree (change);
CREATE INDEX documents_by_hash ON latentscan.documents USING btree (content_hash);
CREATE INDEX documents_by_metadata ON latentscan.documents USING gin (metadata jsonb_path_ops);
CREATE INDEX documents_by_namespace ON latentscan.documents USING btree (namespace, processed_at);
CREATE INDEX documents_by_source ON latentscan.documents USING btree (source, processed_at) WHERE (source IS NOT NULL);
CREATE INDEX documents_by_time ON latentscan.documents USING btree (processed_at);
CREATE INDEX documents_by_verdict ON latentscan.documents USING btree (verdict, processed_at) WHERE (verdict <> 'clean'::text);
CREATE UNIQUE INDEX documents_latest ON latentscan.documents USING btree ((ARRAY[namespace, id])) WHERE latest;
CREATE INDEX rescan_queue_by_hash ON latentscan.rescan_queue USING btree (content_hash);
CREATE INDEX reviews_by_text ON latentscan.reviews USING btree (content_hash, namespace, number);
CREATE INDEX texts_by_age ON latentscan.texts USING btree (last_seen_at);
CREATE INDEX tombstones_by_change ON latentscan.tombstones USING btree (change);
CREATE INDEX verdicts_by_bundle ON latentscan.verdicts USING btree (bundle, scored_at);
CREATE INDEX verdicts_by_score ON latentscan.verdicts USING btree (score);
CREATE INDEX verdicts_injected ON latentscan.verdicts USING btree (bundle) WHERE injected;
ALTER TABLE ONLY latentscan.mirror
    ADD CONSTRAINT mirror_active_fkey FOREIGN KEY (active) REFERENCES latentscan.bundles(version);
ALTER TABLE ONLY latentscan.rescan_queue
    ADD CONSTRAINT rescan_queue_content_hash_fkey FOREIGN KEY (content_hash) REFERENCES latentscan.texts(content_hash) ON DELETE CASCADE;
