CREATE VIEW item_groups AS
SELECT item_id, group_key, (
    SELECT (settings ->> 'max_per_group')::integer FROM run_records
    WHERE run_id = (SELECT live_run_id FROM recsys_state)
) AS max_per_group
FROM run_items
WHERE run_id = (SELECT live_run_id FROM recsys_state) AND group_key IS NOT NULL;

-- As `spread` in recsys/ranking/spreading.py: the places of the first n of `keys` in their new order.
CREATE FUNCTION recsys_spread(keys bigint[], most integer, n integer) RETURNS integer[]
LANGUAGE plpgsql IMMUTABLE PARALLEL SAFE AS $$
DECLARE
    size integer := coalesce(cardinality(keys), 0);
    places integer[] := ARRAY[]::integer[];
    taken boolean[] := array_fill(false, ARRAY[size]);
    recent bigint[] := array_fill(NULL::bigint, ARRAY[9]);
    best integer := 1;
    chosen integer;
BEGIN
    FOR place IN 1 .. least(n, size) LOOP
        WHILE taken[best] LOOP
            best := best + 1;
        END LOOP;
        chosen := best;
        FOR k IN best .. CASE WHEN most > 0 THEN size ELSE 0 END LOOP
            CONTINUE WHEN taken[k];
            IF coalesce(keys[k], 0) = 0 OR cardinality(array_positions(recent, keys[k])) < most THEN
                chosen := k;
                EXIT;
            END IF;
        END LOOP;
        places[place] := chosen;
        taken[chosen] := true;
        recent[place % 9 + 1] := keys[chosen];
    END LOOP;
    RETURN places;
END $$;
