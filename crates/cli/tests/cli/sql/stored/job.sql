SET 'table.local-time-zone' = 'UTC';
CREATE TABLE t (
  n INT,
  k AS MOD(n, 3),
  v AS MOD(n * 7, 11),
  ts AS TO_TIMESTAMP_LTZ(n, 0),
  WATERMARK FOR ts AS ts - INTERVAL '5' SECOND
) WITH ('connector' = 'datagen', 'rows-per-second' = '${env:RATE}',
        'fields.n.kind' = 'sequence', 'fields.n.start' = '1', 'fields.n.end' = '80');
CREATE VIEW sums AS SELECT v, SUM(n) AS total FROM t GROUP BY v;
CREATE VIEW tens AS SELECT * FROM TUMBLE(TABLE t, DESCRIPTOR(ts), INTERVAL '30' SECOND);
CREATE VIEW latest AS SELECT k, v, ts FROM t QUALIFY ROW_NUMBER() OVER (PARTITION BY k ORDER BY ts DESC) = 1;

CREATE TABLE p (s STRING) WITH ('connector' = 'print', 'print-identifier' = 'p');
EXECUTE STATEMENT SET BEGIN
INSERT INTO p SELECT CAST(ROW('group', k, COUNT(DISTINCT v), AVG(n * 0.5), SUM(n * 1e0), MAX(v), ROUND(VAR_POP(n * 1e0), 3),
  CHAR_LENGTH(LISTAGG(CAST(v AS STRING)))) AS STRING) FROM t GROUP BY k;
INSERT INTO p SELECT CAST(ROW('retract', MIN(total)) AS STRING) FROM sums;
INSERT INTO p SELECT CAST(ROW('hop', k, window_end, COUNT(*)) AS STRING)
  FROM HOP(TABLE t, DESCRIPTOR(ts), INTERVAL '10' SECOND, INTERVAL '30' SECOND) GROUP BY k, window_start, window_end;
INSERT INTO p SELECT CAST(ROW('session', k, window_start, SUM(n)) AS STRING)
  FROM SESSION(TABLE t PARTITION BY k, DESCRIPTOR(ts), INTERVAL '4' SECOND) GROUP BY k, window_start, window_end;
INSERT INTO p SELECT CAST(ROW('over', n, SUM(v) OVER (PARTITION BY k ORDER BY ts ROWS 3 PRECEDING)) AS STRING) FROM t;
INSERT INTO p SELECT CAST(ROW('sorted', v, RANK() OVER (ORDER BY total)) AS STRING) FROM sums;
INSERT INTO p SELECT CAST(ROW('top', n) AS STRING) FROM t QUALIFY ROW_NUMBER() OVER (PARTITION BY k ORDER BY v DESC, n) <= 4;
INSERT INTO p SELECT CAST(ROW('top of updates', v) AS STRING) FROM sums QUALIFY ROW_NUMBER() OVER (ORDER BY total, v) <= 2;
INSERT INTO p SELECT CAST(ROW('window top', n) AS STRING) FROM tens
  QUALIFY ROW_NUMBER() OVER (PARTITION BY window_start, window_end ORDER BY v, n) <= 2;
INSERT INTO p SELECT CAST(ROW('join', a.n, s.total) AS STRING) FROM t a LEFT JOIN sums s ON a.n = s.v;
INSERT INTO p SELECT CAST(ROW('interval', a.n, b.n) AS STRING)
  FROM t a LEFT JOIN t b ON a.v = b.k AND b.ts BETWEEN a.ts AND a.ts + INTERVAL '8' SECOND;
INSERT INTO p SELECT CAST(ROW('window join', a.n, b.n) AS STRING)
  FROM tens a JOIN tens b ON a.window_start = b.window_start AND a.window_end = b.window_end AND a.n = b.n + b.v;
INSERT INTO p SELECT CAST(ROW('temporal', a.n, l.v) AS STRING) FROM t a JOIN latest FOR SYSTEM_TIME AS OF a.ts l ON a.v = l.k;
INSERT INTO p SELECT CAST(ROW('match', k, head, tail) AS STRING) FROM t MATCH_RECOGNIZE (PARTITION BY k ORDER BY ts
  MEASURES FIRST(A.n) AS head, B.n AS tail AFTER MATCH SKIP PAST LAST ROW PATTERN (A+ B) DEFINE A AS A.v > 1, B AS B.v <= 1);
END;
