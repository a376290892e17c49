SELECT region, product, sum(amount), grouping(region, product) FROM sales GROUP BY ROLLUP (region, product)
SELECT region, product, count(*), array_agg(id ORDER BY id), count(region) AS known FROM sales GROUP BY CUBE (1, 2)
SELECT region, product, max(amount) FROM sales GROUP BY GROUPING SETS ((region, product), product, (), ())
SELECT region, product FROM sales GROUP BY DISTINCT ROLLUP (region), ROLLUP (region, product)
SELECT upper(region) || '!' AS shout, amount % 2 AS odd, count(*) FROM sales GROUP BY amount % 2, ROLLUP (upper(region))
SELECT region, count(*) FROM sales GROUP BY ROLLUP (region) HAVING region IS NULL
SELECT region, sum(amount) FROM sales WHERE region = 'north' GROUP BY ROLLUP (region)
SELECT * FROM (SELECT id, count(*) FROM sales GROUP BY ROLLUP (id)) totals WHERE id IS NULL OR id = 2
SELECT region, rank() OVER (PARTITION BY grouping(region) ORDER BY count(*), region) FROM sales GROUP BY ROLLUP (region)
SELECT region, sum(amount) FROM sales GROUP BY ROLLUP (region) ORDER BY grouping(region) DESC, region LIMIT 2
SELECT region, (SELECT count(*) FROM sales own WHERE own.region = sales.region) FROM sales GROUP BY ROLLUP (region)
SELECT people.id, total.* FROM people, LATERAL (SELECT region, count(*) FROM sales WHERE sales.id > people.id GROUP BY ROLLUP (region)) total
SELECT a, b, count(*) FROM (SELECT region, region FROM sales) twice (a, b) GROUP BY CUBE (a, b)
SELECT id, region, product FROM sales GROUP BY id, ROLLUP (product)
SELECT id, region FROM sales GROUP BY ROLLUP (id)
SELECT region, grouping(region) FROM sales GROUP BY region
SELECT grouping(product) FROM sales GROUP BY region
SELECT percentile_cont(0.5) WITHIN GROUP (ORDER BY amount), percentile_disc(0.5) WITHIN GROUP (ORDER BY amount DESC), mode() WITHIN GROUP (ORDER BY product) FROM sales
SELECT region, (percentile_cont(0.3) WITHIN GROUP (ORDER BY took) FILTER (WHERE id > 1))::text FROM sales GROUP BY ROLLUP (region)
SELECT percentile_cont(ARRAY[0.25, NULL, 0.9]) WITHIN GROUP (ORDER BY amount DESC)::text, percentile_disc(ARRAY[0, 1]) WITHIN GROUP (ORDER BY product) FROM sales
SELECT percentile_cont(0.5, amount) FROM sales
