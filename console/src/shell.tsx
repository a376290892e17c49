// What surrounds the views: navigation, the choice of database and the state of the connection.
import type { ConnectionState, LqrouterError } from "lqrouter";
import { useCallback, useEffect, useMemo, useState } from "preact/hooks";
import { useHistory } from "./activity/metrics.js";
import { Pulse } from "./activity/pulse.js";
import { Activity } from "./activity/view.js";
import { usePolled, useRoute } from "./hooks.js";
import { Brand, Icon, IconButton, Problem, Status } from "./parts.js";
import { Query } from "./query/view.js";
import { connect, listPlaces, type Place, type Session } from "./session.js";
import { Subscriptions } from "./subscriptions/view.js";
import { listTables } from "./tables/definitions.js";
import { Tables } from "./tables/view.js";
import { switchTheme } from "./theme.js";

const VIEWS = { query: "Query", tables: "Tables", subscriptions: "Subscriptions", activity: "Activity" };
type View = keyof typeof VIEWS;

const PLACE_KEY = "lqrouter.place";
const keyOf = (place?: Place) => JSON.stringify([place?.namespace, place?.database]);

function firstPlace(places: Place[]): Place | undefined {
  const wanted = [localStorage.getItem(PLACE_KEY), keyOf({ namespace: "app", database: "app" })];
  return wanted.flatMap((key) => places.filter((place) => keyOf(place) === key))[0] ?? places[0];
}

export function Shell({ session, onSignOut }: { session: Session; onSignOut: (reason?: string) => void }) {
  const [route, item] = useRoute();
  const view = Object.hasOwn(VIEWS, route) ? (route as View) : "query";
  const [place, setPlace] = useState(() => firstPlace(session.places));
  const db = useMemo(() => connect(session, place), [session, place]);
  const [status, setStatus] = useState<ConnectionState["status"]>("idle");
  const [suggestion, setSuggestion] = useState<{ text: string }>();
  const tables = usePolled(
    useCallback(() => listTables(db), [db]),
    5000,
  );
  const places = usePolled(
    useCallback(() => listPlaces(db, session.login), [db, session]),
    60_000,
  );
  const history = useHistory();

  useEffect(() => {
    const stop = db.onState(({ status }) => {
      setStatus(status);
      if (status === "refused") onSignOut("The session has ended. Sign in again.");
    });
    return () => {
      stop();
      db.close();
    };
  }, [db]);
  useEffect(() => {
    document.title = `${VIEWS[view]} · lqrouter`;
  }, [view]);

  const hasRoles = session.language === "sql";
  const known = places.value ?? session.places;
  const isMissing = (tables.error as LqrouterError | undefined)?.kind === "not-found";
  const choose = (key: string) => {
    localStorage.setItem(PLACE_KEY, key);
    setSuggestion(undefined);
    setPlace(known.find((place) => keyOf(place) === key));
  };
  const watch = (text: string) => {
    setSuggestion({ text });
    location.hash = "/query";
  };
  const onRan = () => [tables, places].forEach(({ reload }) => reload());

  return (
    <div class="shell">
      <header class="sidebar">
        <Brand />
        <select aria-label="Database" value={keyOf(place)} onChange={(event) => choose(event.currentTarget.value)}>
          {!known.some((other) => keyOf(other) === keyOf(place)) && <option value={keyOf(place)}>No database</option>}
          {known.map((place) => (
            <option value={keyOf(place)}>
              {place.namespace} / {place.database}
            </option>
          ))}
        </select>
        <nav aria-label="Views">
          {Object.entries(VIEWS).map(([name, title]) => (
            <a href={`#/${name}`} aria-current={name === view ? "page" : undefined}>
              <Icon name={name as View} /> {title}
            </a>
          ))}
        </nav>
        <Pulse samples={history.value ?? []} />
        <div class="account">
          <div>
            <strong>{session.login.user}</strong>
            <Status tone={status === "connected" ? "good" : "warn"}>
              {status === "connected" ? "Connected" : status === "reconnecting" ? "Reconnecting…" : "Connecting…"}
            </Status>
          </div>
          <IconButton name="theme" label="Switch between light and dark" onClick={switchTheme} />
          <IconButton name="leave" label="Sign out" onClick={() => onSignOut()} />
        </div>
      </header>
      <main>
        {isMissing && view !== "tables" && (
          <div class="view">
            <Problem>{tables.error?.message}. Choose another, or write to it to make it.</Problem>
          </div>
        )}
        {/* It stays mounted, so that a live result goes on behind the other views. */}
        <div class="view" hidden={view !== "query"}>
          <Query
            key={keyOf(place)}
            db={db}
            user={session.login.user}
            firstLanguage={session.language}
            hasRoles={hasRoles}
            tables={isMissing ? undefined : tables.value?.map(({ name }) => name)}
            suggestion={suggestion}
            onRan={onRan}
          />
        </div>
        {view === "tables" && <Tables db={db} tables={tables} chosen={item} hasRoles={hasRoles} onWatch={watch} />}
        {view === "subscriptions" && <Subscriptions db={db} place={place} />}
        {view === "activity" && <Activity history={history} />}
      </main>
    </div>
  );
}
