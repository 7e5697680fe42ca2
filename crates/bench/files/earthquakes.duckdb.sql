-- The same as a batch, with each column as the number that the checksum takes of it.
SELECT strlen(properties.net), properties.time // 86400000 * 86400000, COUNT(*),
       CAST(MAX(properties.mag) * 100 AS BIGINT), SUM(COALESCE(properties.felt, 0))
FROM read_json('${FOLDER}/*', format = 'newline_delimited', columns = {
  properties: 'STRUCT("time" BIGINT, net VARCHAR, mag DECIMAL(4, 2), felt INT, "type" VARCHAR)'})
WHERE properties.type = 'earthquake'
GROUP BY properties.net, properties.time // 86400000 * 86400000
