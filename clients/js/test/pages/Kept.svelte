<!-- Keeps the previous rows while it loads. -->
<script>
  import { useLive } from "lqrouter/svelte";
  let { db, query, least } = $props();
  const issues = useLive(() => db, () => query, () => ({ least }), { keepPrevious: true });
</script>

<output>{issues.current.status} {issues.current.rows.length}</output>
