-- The same as a batch, with each column as the number that the checksum takes of it.
SELECT strlen(pickup_borough), epoch_ms(date_trunc('hour', pickup)), COUNT(*), CAST(SUM(total) * 100 AS BIGINT),
       CAST(MAX(distance) * 100 AS BIGINT)
FROM read_csv('${FOLDER}/*', header = false, auto_detect = false, columns = {
  pickup: 'TIMESTAMP', dropoff: 'TIMESTAMP', passengers: 'INT', distance: 'DECIMAL(8, 2)', fare: 'DECIMAL(8, 2)',
  tip: 'DECIMAL(8, 2)', tolls: 'DECIMAL(8, 2)', total: 'DECIMAL(8, 2)', color: 'VARCHAR', payment: 'VARCHAR',
  pickup_zone: 'VARCHAR', dropoff_zone: 'VARCHAR', pickup_borough: 'VARCHAR', dropoff_borough: 'VARCHAR'})
WHERE pickup_borough <> ''
GROUP BY pickup_borough, date_trunc('hour', pickup)
