-- Schema 3: a run has targets. What a run had before is that of its one unnamed target.

ALTER TABLE artifacts ADD COLUMN version TEXT;

UPDATE documents SET body = json_set(
    json_remove(body, '$.recipe', '$.baseline'),
    '$.targets',
    json_array(json_object('name', NULL, 'recipe', body -> 'recipe', 'baseline', body -> 'baseline'))
) WHERE name = 'plan' AND json_valid(body);
