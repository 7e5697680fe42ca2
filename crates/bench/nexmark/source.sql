-- No event passes: the cost of the generator and the watermarks.
SELECT event_type
FROM events
WHERE event_type > 2
