// Who is connected, what they have subscribed to, and what that costs.
import type { Client } from "lqrouter";
import { useCallback, useState } from "preact/hooks";
import { usePolled } from "../hooks.js";
import { Badge, Card, Code, Empty, Heading, IndexBadge, Listing, Problem } from "../parts.js";
import type { Place } from "../session.js";
import { bytes, counted, duration, whole } from "../units.js";
import { EndDialog } from "./end.js";
import type { LiveInfo, Peer, Subscription } from "./info.js";

const MOST_SHOWN = 50;

function Identity({ peer: { identity, address, namespace, database }, place }: { peer: Peer; place?: Place }) {
  const isElsewhere = database && (namespace !== place?.namespace || database !== place.database);
  return (
    <div class="identity">
      <code class="record">{identity}</code>
      <small>{address}</small>
      {isElsewhere && (
        <small>
          in {namespace} / {database}
        </small>
      )}
    </div>
  );
}

const Lag = ({ peer: { lag, lag_time, parked } }: { peer: Peer }) => (
  <div class="figure">
    {duration(lag_time)} {parked && <Badge tone="warn">parked</Badge>}
    <small>{counted(lag, "commit")}</small>
  </div>
);

function Matching({ subscription: { index, reason } }: { subscription: Subscription }) {
  if (!index && !reason) return <small>Catching up</small>;
  return (
    <div class="matching">
      <IndexBadge index={index} />
      {index ? (
        <small>{index.join(" OR ") || "No row can match now"}</small>
      ) : (
        <details>
          <summary>Why?</summary>
          <small>{reason}</small>
        </details>
      )}
    </div>
  );
}

function Cost({ subscription: { evaluation_time, state_bytes = 0, shared_by = 1 } }: { subscription: Subscription }) {
  if (!evaluation_time) return null;
  return (
    <div class="figure">
      {duration(evaluation_time)}
      <small>{bytes(state_bytes)}</small>
      {shared_by > 1 && <small>shared by {whole(shared_by)}</small>}
    </div>
  );
}

const Tally = ({ shown, total }: { shown: number; total: number }) => (
  <span class="aside">{shown < total ? `${shown} of ${whole(total)}` : whole(total)}</span>
);

export function Subscriptions({ db, place }: { db: Client; place?: Place }) {
  const load = useCallback(async () => (await db.query<[LiveInfo]>("INFO FOR LIVE"))[0], [db]);
  const { value: info, error, reload } = usePolled(load, 2000);
  const [filter, setFilter] = useState("");
  const [doomed, setDoomed] = useState<Subscription>();
  const wanted = filter.trim().toLowerCase();
  const pick = <T extends Peer & { query?: string }>(all: T[] = []) =>
    all
      .filter(({ identity, address, query = "" }) => `${identity} ${address} ${query}`.toLowerCase().includes(wanted))
      .slice(0, MOST_SHOWN);
  const [subscriptions, connections] = [pick(info?.subscriptions), pick(info?.connections)];
  const noMatch = <p class="none">None of those that the daemon lists matches the filter.</p>;
  return (
    <div class="view">
      <Heading title="Subscriptions" about="Who is listening on this node. The parked and the costliest come first.">
        <input
          type="search"
          aria-label="Filter"
          placeholder="Filter by user, address or query"
          value={filter}
          onInput={(event) => setFilter(event.currentTarget.value)}
        />
      </Heading>
      {error && <Problem>{error.message}</Problem>}
      {info && (
        <Card title="Live queries" aside={<Tally shown={subscriptions.length} total={info.total_subscriptions} />}>
          {info.total_subscriptions === 0 ? (
            <Empty icon="subscriptions" title="Nobody is subscribed">
              <p>
                Run a SELECT under <a href="#/query">Query</a>, or <code>lqrouter watch</code> in a terminal, and it is
                listed here.
              </p>
            </Empty>
          ) : subscriptions.length === 0 ? (
            noMatch
          ) : (
            <Listing columns={["Query", "Identity", "Found by", "Cost", "Lag", ""]}>
              {subscriptions.map((subscription) => (
                <tr key={subscription.id.text}>
                  <td class="wide">
                    <Code text={subscription.query} />
                  </td>
                  <td data-label="Identity">
                    <Identity peer={subscription} place={place} />
                  </td>
                  <td data-label="Found by">
                    <Matching subscription={subscription} />
                  </td>
                  <td data-label="Cost">
                    <Cost subscription={subscription} />
                  </td>
                  <td data-label="Lag">
                    <Lag peer={subscription} />
                  </td>
                  <td>
                    <button type="button" onClick={() => setDoomed(subscription)}>
                      End
                    </button>
                  </td>
                </tr>
              ))}
            </Listing>
          )}
        </Card>
      )}
      {info && (
        <Card title="Connections" aside={<Tally shown={connections.length} total={info.total_connections} />}>
          {connections.length === 0 ? (
            noMatch
          ) : (
            <Listing columns={["Identity", "Subscriptions", "Outbox", "Lag"]}>
              {connections.map((connection) => (
                <tr key={connection.id}>
                  <td data-label="Identity">
                    <Identity peer={connection} place={place} />
                  </td>
                  <td data-label="Subscriptions">{whole(connection.subscriptions)}</td>
                  <td data-label="Outbox">{bytes(connection.outbox)}</td>
                  <td data-label="Lag">
                    <Lag peer={connection} />
                  </td>
                </tr>
              ))}
            </Listing>
          )}
        </Card>
      )}
      {doomed && <EndDialog db={db} subscription={doomed} onClose={() => (setDoomed(undefined), reload())} />}
    </div>
  );
}
