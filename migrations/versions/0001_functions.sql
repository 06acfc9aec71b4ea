-- The current verdict on a text in a namespace: a person's, else the model's, else the failure to get one.
CREATE FUNCTION latentscan.resolve(d latentscan.documents) RETURNS TABLE (verdict text) LANGUAGE sql STABLE AS $$
    SELECT coalesce(
        (SELECT r.verdict FROM latentscan.standing_reviews r
         WHERE r.content_hash = d.content_hash AND r.namespace = d.namespace),
        (SELECT CASE WHEN v.injected THEN 'injected' ELSE 'clean' END FROM latentscan.standing_verdicts v
         WHERE v.content_hash = d.content_hash AND NOT d.malformed),
        CASE WHEN d.error IS NOT NULL THEN 'error' END
    ) OFFSET 0  -- evaluated once for each row, however often the caller names it
$$;

-- Writers take turns; readers never wait. That leaves no deadlock, no race between a write, a promotion and a
-- forget, and no gap in the change feed that could fill later.
CREATE FUNCTION latentscan.lock_writes() RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    PERFORM set_config('idle_in_transaction_session_timeout', '15s', true);  -- a frozen client loses its turn
    LOCK TABLE latentscan.mirror IN EXCLUSIVE MODE;
END $$;

-- Bring the documents that hold these texts up to date, and announce those that changed.
CREATE FUNCTION latentscan.refresh(hashes text[], why text) RETURNS void LANGUAGE plpgsql AS $$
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

-- Verdicts on texts that no document holds, or is about to (`arriving`), were forgotten meanwhile and are dropped.
CREATE FUNCTION latentscan.write_verdicts(scored_by text, scores json, shadow boolean, arriving text[] DEFAULT '{}')
RETURNS void LANGUAGE plpgsql AS $$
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

-- A worker's whole batch is one call: it waits for its turn only when all its data has arrived, and no slow or
-- broken client can hold that turn. `deliveries` has each (namespace, id, content_hash) once, with `latest` set on
-- the last of each id.
CREATE FUNCTION latentscan.write_batch(scored_by text, deliveries json, scores json, bodies json)
RETURNS void LANGUAGE plpgsql AS $$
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

-- Plans are cached, and the first are made while the tables are empty: they must be index look-ups from the start.
ALTER FUNCTION latentscan.refresh SET enable_seqscan = off SET enable_hashjoin = off SET enable_mergejoin = off
    SET enable_bitmapscan = off SET jit = off SET plan_cache_mode = force_generic_plan;
ALTER FUNCTION latentscan.write_batch SET enable_seqscan = off SET enable_hashjoin = off SET enable_mergejoin = off
    SET enable_bitmapscan = off SET jit = off SET plan_cache_mode = force_generic_plan;
