-- Trips, takings and the longest ride, for each borough and hour.
CREATE TABLE trips (
  pickup TIMESTAMP(3), dropoff TIMESTAMP(3), passengers INT, distance DECIMAL(8, 2), fare DECIMAL(8, 2),
  tip DECIMAL(8, 2), tolls DECIMAL(8, 2), total DECIMAL(8, 2), color STRING, payment STRING,
  pickup_zone STRING, dropoff_zone STRING, pickup_borough STRING, dropoff_borough STRING,
  WATERMARK FOR pickup AS pickup - INTERVAL '2' HOUR
) WITH ('connector' = 'filesystem', 'path' = '${FOLDER}', 'format' = 'csv');

SELECT pickup_borough, window_start, COUNT(*) AS trips, CAST(SUM(total) AS DECIMAL(18, 2)) AS takings,
       MAX(distance) AS longest
FROM TABLE(TUMBLE(TABLE trips, DESCRIPTOR(pickup), INTERVAL '1' HOUR))
WHERE pickup_borough <> ''
GROUP BY pickup_borough, window_start, window_end
