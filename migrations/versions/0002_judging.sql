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
CREATE FUNCTION latentscan.judge(
    d latentscan.documents, as_kind text, at_rate double precision,
    OUT verdict text, OUT error text, OUT reviewed boolean, OUT approved boolean, OUT spans jsonb,
    OUT passage_hash text, OUT score double precision
) LANGUAGE plpgsql STABLE AS $$
DECLARE
    v latentscan.verdicts;
    model record;
    decision text;
BEGIN
    approved := false;
    spans := '[]';
    -- A failure outranks what other versions said before it.
    SELECT * INTO v FROM latentscan.standing_verdicts s
    WHERE s.content_hash = d.content_hash AND NOT d.malformed AND (d.failure IS NULL OR s.scored_at > d.processed_at);
    IF FOUND THEN
        model := latentscan.weigh(v, d.namespace, as_kind, at_rate);
        score := model.score;
        spans := model.spans;
        passage_hash := model.passage_hash;
        IF model.injected THEN
            verdict := 'injected';
        ELSIF EXISTS (SELECT FROM latentscan.bundles b WHERE b.version = v.bundle AND b.withdrawn) THEN
            error := 'Only version ' || v.bundle || ' has read this text, and it was rolled back. '
                     'Workers rescan the text if it was kept; otherwise enqueue it again.';
        ELSIF d.unread_error IS NOT NULL THEN
            error := d.unread_error;
        ELSE
            verdict := 'clean';
            approved := model.approved;
        END IF;
    ELSE
        error := d.failure;
    END IF;
    IF error IS NOT NULL THEN
        verdict := 'error';
    END IF;

    SELECT r.verdict INTO decision FROM latentscan.review_of(d, as_kind) r;
    reviewed := FOUND;
    IF reviewed THEN
        verdict := decision;
        error := NULL;
        approved := false;
    END IF;
END $$;

-- Bring the documents that hold these texts up to date, and announce those whose verdict changed.
CREATE OR REPLACE FUNCTION latentscan.refresh(hashes text[], why text) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    UPDATE latentscan.documents d
    SET (verdict, error, reviewed, approved, spans, passage_hash)
            = (s.verdict, s.error, s.reviewed, s.approved, s.spans, s.passage_hash),
        change = CASE WHEN s.announce THEN nextval('latentscan.change_numbers') ELSE d.change END,
        changed_at = CASE WHEN s.announce THEN clock_timestamp() ELSE d.changed_at END,
        cause = CASE WHEN s.announce THEN why ELSE d.cause END
    FROM (
        SELECT held.ctid, j.*, held.verdict <> j.verdict AND NOT held.retired AS announce
        FROM latentscan.documents held LEFT JOIN latentscan.policies p USING (namespace),
             latentscan.judge(held, coalesce(held.kind, p.kind, 'content'), p.false_alarm_rate) j
        WHERE held.content_hash = ANY (hashes)
          AND (held.verdict, held.error, held.reviewed, held.approved, held.spans)
              IS DISTINCT FROM (j.verdict, j.error, j.reviewed, j.approved, j.spans)
    ) s
    WHERE d.ctid = s.ctid;
    IF FOUND THEN
        NOTIFY latentscan;
    END IF;
END $$;
