-- Schema 3 gives a run targets. The data of an existing run moves to its single unnamed target.

ALTER TABLE artifacts ADD COLUMN version TEXT;

UPDATE documents SET body = json_set(
    json_remove(body, '$.recipe', '$.baseline'),
    '$.targets',
    json_array(json_object('name', NULL, 'recipe', body -> 'recipe', 'baseline', body -> 'baseline'))
) WHERE name = 'plan' AND json_valid(body);
