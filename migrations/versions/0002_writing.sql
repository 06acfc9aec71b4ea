DROP FUNCTION latentscan.write_batch, latentscan.write_verdicts;

-- A session keeps its plans, and one made for a small table reads all of it. So plan again whenever a table doubles.
CREATE FUNCTION latentscan.replan_after_growth() RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    sizes text := ARRAY(
        SELECT floor(ln(1 + pg_relation_size(name)) / ln(2))
        FROM unnest('{latentscan.documents, latentscan.verdicts, latentscan.texts, latentscan.reviews,
                      latentscan.tombstones, latentscan.readings}'::regclass[]) name
    );
BEGIN
    IF sizes IS DISTINCT FROM current_setting('latentscan.planned_for', true) THEN
        DISCARD PLANS;
        PERFORM set_config('latentscan.planned_for', sizes, false);
    END IF;
END $$;

-- Writers take turns; readers never wait. That leaves no deadlock, no race between a write, a promotion and a
-- forget, and no gap in the change feed that could fill later.
CREATE OR REPLACE FUNCTION latentscan.lock_writes() RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    -- A restore or a failover changes one of these.
    this_server text := concat_ws(
        ' ', extract(epoch FROM pg_postmaster_start_time()), pg_relation_filepath('latentscan.feed_epochs')
    );
BEGIN
    PERFORM set_config('idle_in_transaction_session_timeout', '15s', true);  -- a frozen client loses its turn
    IF current_setting('synchronous_commit') = 'off' THEN  -- an entry is acknowledged once its batch has committed
        PERFORM set_config('synchronous_commit', 'on', true);
    END IF;
    IF current_setting('transaction_isolation') <> 'read committed' THEN  -- it would not see the turn before its own
        RAISE 'set default_transaction_isolation to read committed for this role' USING ERRCODE = 'feature_not_supported';
    END IF;
    LOCK TABLE latentscan.mirror IN EXCLUSIVE MODE;
    PERFORM latentscan.replan_after_growth();
    IF this_server IS DISTINCT FROM (SELECT server FROM latentscan.feed_epochs ORDER BY first_change DESC LIMIT 1) THEN
        -- Changes are slower than one a microsecond, so the clock is ahead of every number that a restore has lost.
        INSERT INTO latentscan.feed_epochs
        SELECT 1 + setval('latentscan.change_numbers', greatest(
                   nextval('latentscan.change_numbers'), change, (extract(epoch FROM clock_timestamp()) * 1e6)::bigint
               )), change, this_server
        FROM latentscan.feed_head;
    END IF;
END $$;

-- Verdicts on texts that no document holds, or is about to (`arriving`), were forgotten meanwhile and are dropped.
CREATE FUNCTION latentscan.write_verdicts(
    scored_by text, under_rules text, scores json, shadow boolean, arriving text[] DEFAULT '{}'
) RETURNS void LANGUAGE plpgsql AS $$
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
               clock_timestamp(), first_activation, under_rules, s.near_misses, s.harm_injected, s.harm_score,
               s.harm_layer_scores, s.harm_votes, s.harm_spans, s.harm_near_misses, s.passage_hashes
        FROM json_populate_recordset(NULL::latentscan.verdicts, scores) s
        WHERE s.content_hash IN (SELECT unnest(arriving))
           OR EXISTS (SELECT FROM latentscan.documents d WHERE d.content_hash = s.content_hash LIMIT 1)
        ON CONFLICT (content_hash, bundle) DO UPDATE
        SET (injected, score, layer_scores, votes, radius, spans, tokens, scored_at, counts_from, rules, near_misses,
             harm_injected, harm_score, harm_layer_scores, harm_votes, harm_spans, harm_near_misses, passage_hashes)
          = (excluded.injected, excluded.score, excluded.layer_scores, excluded.votes, excluded.radius, excluded.spans,
             excluded.tokens, excluded.scored_at, least(excluded.counts_from, v.counts_from), excluded.rules,
             excluded.near_misses, excluded.harm_injected, excluded.harm_score, excluded.harm_layer_scores,
             excluded.harm_votes, excluded.harm_spans, excluded.harm_near_misses, excluded.passage_hashes)
        WHERE excluded.counts_from < v.counts_from OR excluded.rules <> v.rules
        RETURNING content_hash, counts_from
    )
    SELECT array_agg(content_hash) INTO written FROM stored WHERE first_activation = 0 OR counts_from < first_activation;
    PERFORM latentscan.refresh(written, 'rescan');
END $$;

CREATE FUNCTION latentscan.is_forgotten(in_namespace text, name text, of_file_key text, sent_as bigint)
RETURNS boolean LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN EXISTS (
        SELECT FROM latentscan.tombstones t
        WHERE t.namespace = in_namespace AND t.id = name AND t.file_key IN ('', of_file_key) AND t.sequence >= sent_as
    );
END $$;

-- Count the parts of one reading of a file. Once a reading is whole, what only earlier ones held is retired, and so
-- is whatever arrives from them later. Call it after the documents are stored.
CREATE FUNCTION latentscan.write_reading(sent latentscan.readings, rows_key text, sent_parts json)
RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    new_parts integer;
    newest latentscan.readings;
BEGIN
    IF latentscan.is_forgotten(sent.namespace, sent.file, '', sent.first_sequence) THEN
        RETURN;
    END IF;
    IF sent.token IS NOT NULL THEN  -- a retry of one row belongs to no reading
        INSERT INTO latentscan.readings AS r (namespace, file, token, file_hash, kind, first_sequence, parts)
        VALUES (sent.namespace, sent.file, sent.token, sent.file_hash, sent.kind, sent.first_sequence, sent.parts)
        ON CONFLICT (namespace, file, token) DO UPDATE
        SET first_sequence = least(r.first_sequence, excluded.first_sequence), kind = greatest(r.kind, excluded.kind),
            parts = greatest(r.parts, excluded.parts)
        RETURNING number INTO sent.number;
        INSERT INTO latentscan.reading_parts
        SELECT sent.number, p.part, p.id,
               CASE WHEN NOT latentscan.is_forgotten(sent.namespace, p.id, p.file_key, sent.first_sequence)
                    THEN p.content_hash END,
               p.file_key, p.kind, p.unread_error
        FROM json_populate_recordset(NULL::latentscan.reading_parts, sent_parts) p
        ON CONFLICT DO NOTHING;
        GET DIAGNOSTICS new_parts = ROW_COUNT;
        UPDATE latentscan.readings SET stored_parts = stored_parts + new_parts WHERE number = sent.number;
    END IF;

    SELECT * INTO newest FROM latentscan.readings r
    WHERE r.namespace = sent.namespace AND r.file = sent.file AND r.whole ORDER BY r.first_sequence DESC LIMIT 1;
    IF NOT FOUND THEN
        RETURN;
    END IF;
    PERFORM latentscan.retire(ARRAY(
        SELECT d.ctid FROM latentscan.documents d
        WHERE ARRAY[d.namespace, d.file_key] = ARRAY[sent.namespace, rows_key] AND d.file_key <> ''
          AND d.latest AND d.sequence < newest.first_sequence
        UNION ALL
        SELECT d.ctid FROM latentscan.documents d
        WHERE ARRAY[d.namespace, d.id] = ARRAY[sent.namespace, sent.file] AND d.file_key = '' AND d.latest
          AND d.sequence < newest.first_sequence
    ));
    -- A day lets every wait for an earlier reading end. Kept longer, a file that is sent daily would fill the table.
    DELETE FROM latentscan.readings r
    WHERE r.namespace = sent.namespace AND r.file = sent.file AND r.first_sequence < newest.first_sequence
      AND r.started_at < newest.started_at - interval '1 day' AND r.started_at < now() - interval '1 day';
END $$;

CREATE FUNCTION latentscan.retire(places tid[]) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    IF places <> '{}' THEN
        UPDATE latentscan.documents
        SET latest = false, retired = true, cause = 'enqueue',
            change = nextval('latentscan.change_numbers'), changed_at = clock_timestamp()
        WHERE ctid = ANY (places);
    END IF;
END $$;

-- Drop what was forgotten while it was queued. A row or a copy gets a tombstone of its own, which answers its receipt.
CREATE FUNCTION latentscan.not_forgotten(sent latentscan.documents[]) RETURNS latentscan.documents[]
LANGUAGE plpgsql AS $$
BEGIN
    IF NOT EXISTS (SELECT FROM latentscan.tombstones) THEN
        RETURN sent;
    END IF;
    INSERT INTO latentscan.tombstones AS t (namespace, id, file_key, file, sequence, change, changed_at)
    SELECT s.namespace, s.id, s.file_key, max(s.file), max(s.sequence),
           nextval('latentscan.change_numbers'), clock_timestamp()
    FROM unnest(sent) s
    WHERE s.file_key <> '' AND latentscan.is_forgotten(s.namespace, s.file, '', s.sequence)
       OR s.copy_of IS NOT NULL AND (
           latentscan.is_forgotten(s.namespace, s.copy_of, '', s.sequence)
           OR latentscan.is_forgotten(s.namespace, s.copy_of, '', 0)  -- a copy may be made just after the forget
              AND NOT EXISTS (SELECT FROM latentscan.documents d WHERE (d.namespace, d.id) = (s.namespace, s.copy_of))
              AND NOT EXISTS (
                  SELECT FROM unnest(sent) o
                  WHERE (o.namespace, o.id) = (s.namespace, s.copy_of)
                    AND NOT latentscan.is_forgotten(o.namespace, o.id, o.file_key, o.sequence)
              )
       )
    GROUP BY s.namespace, s.id, s.file_key
    ON CONFLICT (namespace, id, file_key) DO UPDATE SET sequence = greatest(t.sequence, excluded.sequence);
    RETURN ARRAY(
        SELECT s FROM unnest(sent) s WHERE NOT latentscan.is_forgotten(s.namespace, s.id, s.file_key, s.sequence)
    );
END $$;

-- Two texts are rivals if they have one id, and are not rows of different files. The later one is `latest`.
CREATE FUNCTION latentscan.write_documents(sent latentscan.documents[]) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    arriving latentscan.documents;
    rival record;
    placed latentscan.documents[];
BEGIN
    FOREACH arriving IN ARRAY sent LOOP
        FOR rival IN
            SELECT d.ctid, d.sequence, d.content_hash FROM latentscan.documents d
            WHERE ARRAY[d.namespace, d.id] = ARRAY[arriving.namespace, arriving.id] AND d.latest
              AND (d.file_key = arriving.file_key OR '' IN (d.file_key, arriving.file_key))
              AND (d.content_hash, d.file_key) <> (arriving.content_hash, arriving.file_key)
        LOOP
            IF (rival.sequence, rival.content_hash) >= (arriving.sequence, arriving.content_hash) THEN
                arriving.latest := false;
                CONTINUE;
            END IF;
            UPDATE latentscan.documents SET latest = false WHERE ctid = rival.ctid;
            PERFORM latentscan.retire(ARRAY(
                SELECT c.ctid FROM latentscan.documents c
                WHERE ARRAY[c.namespace, c.copy_of] = ARRAY[arriving.namespace, arriving.id] AND c.copy_of IS NOT NULL
                  AND c.latest AND c.sequence < arriving.sequence AND rival.content_hash <> arriving.content_hash
            ));
        END LOOP;
        placed := array_append(placed, arriving);
    END LOOP;

    INSERT INTO latentscan.documents AS d
    SELECT s.namespace, s.id, s.content_hash, s.sequence, s.latest,
           j.verdict, s.failure, s.malformed, s.source, s.metadata, s.locations, s.enqueued_at, clock_timestamp(),
           nextval('latentscan.change_numbers'), clock_timestamp(), 'enqueue',
           s.kind, s.file, s.file_key, s.file_hash, s.unread, s.unread_error, s.copy_of, false,
           j.error, j.reviewed, j.approved, j.spans, j.passage_hash
    FROM unnest(placed) s LEFT JOIN latentscan.policies p USING (namespace),
         latentscan.judge(s, coalesce(s.kind, p.kind, 'content'), p.false_alarm_rate) j
    ON CONFLICT (namespace, id, content_hash, file_key) DO UPDATE
    SET (sequence, latest, verdict, failure, malformed, source, metadata, locations, enqueued_at, processed_at, kind,
         file, file_hash, unread, unread_error, copy_of, retired, error, reviewed, approved, spans, passage_hash)
      = (excluded.sequence, excluded.latest, excluded.verdict, excluded.failure, excluded.malformed, excluded.source,
         excluded.metadata, excluded.locations, excluded.enqueued_at, excluded.processed_at, excluded.kind,
         excluded.file, excluded.file_hash, excluded.unread, excluded.unread_error, excluded.copy_of, false,
         excluded.error, excluded.reviewed, excluded.approved, excluded.spans, excluded.passage_hash),
        (change, changed_at, cause) = (  -- the same text with the same verdict keeps its place in the feed
            SELECT d.change, d.changed_at, d.cause
            WHERE d.latest AND (d.verdict, d.kind, d.file_hash)
                               IS NOT DISTINCT FROM (excluded.verdict, excluded.kind, excluded.file_hash)
            UNION ALL SELECT excluded.change, excluded.changed_at, excluded.cause
            ORDER BY 1 LIMIT 1
        )
    WHERE excluded.sequence > d.sequence
       OR excluded.sequence = d.sequence AND excluded.failure IS DISTINCT FROM d.failure;
END $$;

-- A worker's whole batch is one call: it waits for its turn only when all its data has arrived, and no slow or
-- broken client can hold that turn. `deliveries` has each key once, with `latest` set unless a rival follows it.
-- Gives the deliveries that are not clean.
CREATE FUNCTION latentscan.write_batch(
    scored_by text, under_rules text, deliveries json, scores json, bodies json, readings json
) RETURNS TABLE (flagged_namespace text, flagged_id text, flagged_hash text, flagged_as text) LANGUAGE plpgsql
SET jit = off SET plan_cache_mode = force_generic_plan AS $$
DECLARE
    sent latentscan.documents[] := ARRAY(SELECT json_populate_recordset(NULL::latentscan.documents, deliveries));
    sent_texts latentscan.texts[] := ARRAY(SELECT json_populate_recordset(NULL::latentscan.texts, bodies));
    active_version text;
    hashes text[];
BEGIN
    PERFORM latentscan.lock_writes();
    IF EXISTS (SELECT FROM latentscan.bundles WHERE version = scored_by AND withdrawn) THEN
        RAISE 'the version that scored this batch was rolled back meanwhile' USING ERRCODE = 'serialization_failure';
    END IF;
    sent := latentscan.not_forgotten(sent);
    hashes := ARRAY(SELECT DISTINCT content_hash FROM unnest(sent));
    PERFORM latentscan.write_verdicts(scored_by, under_rules, scores, false, hashes);

    -- A failure is none if another worker has scored the text in just the same way.
    FOR n IN 1 .. cardinality(sent) LOOP
        CONTINUE WHEN sent[n].failure IS NULL OR sent[n].malformed;
        IF EXISTS (
            SELECT FROM latentscan.counted_verdicts v
            WHERE (v.content_hash, v.bundle, v.rules) = (sent[n].content_hash, scored_by, under_rules)
        ) THEN
            sent[n].failure := NULL;
        END IF;
    END LOOP;

    -- Retention counts in days; noting every repeat within the hour would only cost writes.
    INSERT INTO latentscan.texts AS t
    SELECT s.content_hash, s.text, s.exact, statement_timestamp() FROM unnest(sent_texts) s
    WHERE (s.content_hash IN (SELECT unnest(hashes))) IS TRUE  -- IS TRUE: a hash look-up, not a nested loop
    ON CONFLICT (content_hash) DO UPDATE SET last_seen_at = excluded.last_seen_at
    WHERE t.last_seen_at < excluded.last_seen_at - interval '1 hour';

    PERFORM latentscan.write_documents(sent);
    PERFORM latentscan.write_reading(
        json_populate_record(NULL::latentscan.readings, reading), reading ->> 'rows_key', reading -> 'sent_parts'
    ) FROM json_array_elements(readings) reading;

    -- This worker has not yet followed a promotion, so the active version must see its texts too.
    SELECT active INTO active_version FROM latentscan.mirror;
    IF active_version <> scored_by THEN
        INSERT INTO latentscan.rescan_queue (content_hash)
        SELECT t.content_hash FROM latentscan.texts t
        WHERE t.content_hash = ANY (ARRAY(SELECT content_hash FROM unnest(sent) WHERE failure IS NULL))
          AND active_version NOT IN (SELECT v.bundle FROM latentscan.verdicts v WHERE v.content_hash = t.content_hash)
        ON CONFLICT DO NOTHING;
    END IF;
    NOTIFY latentscan;
    RETURN QUERY
        SELECT * FROM (
            SELECT s.namespace::text, s.id::text, s.content_hash::text, (
                SELECT d.verdict FROM latentscan.documents d
                WHERE (d.namespace, d.id, d.content_hash, d.file_key) = (s.namespace, s.id, s.content_hash, s.file_key)
            ) FROM unnest(sent) s
        ) stored
        WHERE verdict <> 'clean';
EXCEPTION WHEN not_null_violation THEN
    RAISE 'a verdict that this batch relied on was forgotten meanwhile' USING ERRCODE = 'serialization_failure';
END $$;
