-- What a model's verdict means for one kind of document, at a false-alarm rate (null: the bundle's own), with a
-- namespace's approvals. `passages` has the near misses too, each marked with `flags` and `approved`.
CREATE FUNCTION latentscan.weigh(
    v latentscan.verdicts, in_namespace text, as_kind text, at_rate double precision,
    OUT injected boolean, OUT score double precision, OUT spans jsonb, OUT approved boolean, OUT passage_hash text,
    OUT passages jsonb
) LANGUAGE plpgsql STABLE AS $$
DECLARE
    policy_threshold double precision;
    any_approved boolean;
BEGIN
    IF as_kind = 'instructions' AND v.harm_score IS NOT NULL THEN
        v.injected := v.harm_injected;
        v.score := v.harm_score;
        v.spans := v.harm_spans;
        v.near_misses := v.harm_near_misses;
    END IF;
    IF at_rate IS NOT NULL THEN  -- the largest rate that is not above it, else the lowest
        SELECT t.threshold INTO policy_threshold FROM latentscan.thresholds t
        WHERE t.bundle = v.bundle AND t.kind = as_kind ORDER BY t.rate > at_rate, abs(t.rate - at_rate) LIMIT 1;
    END IF;
    injected := coalesce(v.score >= policy_threshold, v.injected);
    score := v.score;
    spans := '[]';
    passages := '[]';
    approved := false;
    IF v.spans = '[]' AND v.near_misses = '[]' THEN
        RETURN;
    END IF;

    SELECT coalesce(jsonb_agg(passage ORDER BY start) FILTER (WHERE flags AND NOT waived), '[]'),
           (array_agg(passage ->> 'hash' ORDER BY height DESC, start) FILTER (WHERE flags AND NOT waived))[1],
           jsonb_agg(passage || jsonb_build_object('flags', flags, 'approved', waived) ORDER BY start),
           bool_or(flags AND waived)
    INTO spans, passage_hash, passages, any_approved
    FROM (
        SELECT passage, (passage ->> 'start')::integer AS start, (passage ->> 'score')::float8 AS height,
               injected AND coalesce((passage ->> 'score')::float8 >= policy_threshold, n <= jsonb_array_length(v.spans))
                   AS flags,
               EXISTS (
                   SELECT FROM latentscan.approvals a
                   WHERE a.namespace = in_namespace AND a.kind = as_kind AND a.passage_hash = passage ->> 'hash'
               ) AS waived
        FROM jsonb_array_elements(v.spans || v.near_misses) WITH ORDINALITY listed (passage, n)
    ) marked;
    approved := any_approved AND spans = '[]';
    injected := injected AND NOT approved;
END $$;

-- The file that a decision about this document must name: '' if all was read, null if the bytes are unknown.
CREATE FUNCTION latentscan.unread_file(d latentscan.documents) RETURNS text LANGUAGE sql IMMUTABLE AS $$
    SELECT CASE WHEN d.malformed OR d.unread_error IS NOT NULL THEN d.file_hash ELSE '' END
$$;

-- `clean` holds only for the kind and the unread bytes that the person saw. `injected` holds for the text anywhere.
CREATE FUNCTION latentscan.review_of(d latentscan.documents, as_kind text)
RETURNS SETOF latentscan.standing_reviews LANGUAGE sql STABLE AS $$
    SELECT * FROM latentscan.standing_reviews r
    WHERE r.content_hash = d.content_hash AND r.namespace = d.namespace
      AND (r.verdict = 'injected' OR r.kind = as_kind AND r.file_hash = latentscan.unread_file(d))
    ORDER BY r.number DESC LIMIT 1
$$;

-- The current verdict on a document: a person's, else the model's, else why there is none. Null if nothing is known.
-- It is one query, so that the planner can make it part of the caller's.
CREATE FUNCTION latentscan.judge(d latentscan.documents, as_kind text, at_rate double precision)
RETURNS TABLE (
    verdict text, error text, reviewed boolean, approved boolean, spans jsonb, passage_hash text, score double precision
) LANGUAGE sql STABLE AS $$
    SELECT CASE WHEN review.verdict IS NOT NULL THEN review.verdict
                WHEN model.injected THEN 'injected'
                WHEN obstacle IS NOT NULL THEN 'error'
                WHEN NOT model.injected THEN 'clean' END,
           CASE WHEN review.verdict IS NULL AND model.injected IS NOT TRUE THEN obstacle END,
           review.verdict IS NOT NULL,
           review.verdict IS NULL AND obstacle IS NULL AND model.approved IS TRUE,
           coalesce(model.spans, '[]'), model.passage_hash, model.score
    FROM (SELECT) document
    LEFT JOIN latentscan.review_of(d, as_kind) review ON true
    LEFT JOIN LATERAL (
        SELECT w.*, v.bundle, (SELECT b.withdrawn FROM latentscan.bundles b WHERE b.version = v.bundle) AS withdrawn
        FROM latentscan.standing_verdicts v,
             latentscan.weigh(ROW(v.*)::latentscan.verdicts, d.namespace, as_kind, at_rate) w
        WHERE v.content_hash = d.content_hash AND NOT d.malformed
          AND (d.failure IS NULL OR v.scored_at > d.processed_at)  -- a failure outranks what was said before it
        LIMIT 1
    ) model ON true,
    LATERAL (
        SELECT CASE WHEN model.bundle IS NULL THEN d.failure
                    WHEN model.withdrawn THEN 'Only version ' || model.bundle || ' has read this text, and it was '
                        'rolled back. Workers rescan the text if it was kept; otherwise enqueue it again.'
                    ELSE d.unread_error END
    ) why (obstacle)
$$;

-- Bring the documents that hold these texts up to date, and announce those whose verdict changed.
CREATE OR REPLACE FUNCTION latentscan.refresh(hashes text[], why text) RETURNS void LANGUAGE plpgsql
SET jit = off SET plan_cache_mode = force_generic_plan AS $$
DECLARE
    stale record;
BEGIN
    FOR stale IN
        SELECT d.ctid, j.*, d.verdict <> j.verdict AND NOT d.retired AS announce
        FROM latentscan.documents d LEFT JOIN latentscan.policies p USING (namespace),
             latentscan.judge(d, coalesce(d.kind, p.kind, 'content'), p.false_alarm_rate) j
        WHERE d.content_hash = ANY (hashes)
          AND (d.verdict, d.error, d.reviewed, d.approved, d.spans)
              IS DISTINCT FROM (j.verdict, j.error, j.reviewed, j.approved, j.spans)
    LOOP
        UPDATE latentscan.documents
        SET (verdict, error, reviewed, approved, spans, passage_hash)
                = (stale.verdict, stale.error, stale.reviewed, stale.approved, stale.spans, stale.passage_hash),
            change = CASE WHEN stale.announce THEN nextval('latentscan.change_numbers') ELSE change END,
            changed_at = CASE WHEN stale.announce THEN clock_timestamp() ELSE changed_at END,
            cause = CASE WHEN stale.announce THEN why ELSE cause END
        WHERE ctid = stale.ctid;
    END LOOP;
    IF FOUND THEN
        NOTIFY latentscan;
    END IF;
END $$;
