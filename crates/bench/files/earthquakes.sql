-- Earthquakes, the strongest, and how many people felt them, for each network and day.
CREATE TABLE features (
  properties ROW<`time` BIGINT, net STRING, mag DECIMAL(4, 2), felt INT, `type` STRING>,
  happened AS TO_TIMESTAMP_LTZ(properties.`time`, 3),
  WATERMARK FOR happened AS happened - INTERVAL '7' DAY
) WITH ('connector' = 'filesystem', 'path' = '${FOLDER}', 'format' = 'json');

CREATE VIEW earthquakes AS
SELECT f.properties.net, f.properties.mag, COALESCE(f.properties.felt, 0) AS felt, f.happened
FROM features f WHERE f.properties.`type` = 'earthquake';

SELECT net, window_start, COUNT(*) AS earthquakes, MAX(mag) AS strongest, SUM(felt) AS felt
FROM TABLE(TUMBLE(TABLE earthquakes, DESCRIPTOR(happened), INTERVAL '1' DAY))
GROUP BY net, window_start, window_end
