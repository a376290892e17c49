// The small pieces that every view is made of.
import type { Language } from "lqrouter";
import type { ComponentChildren } from "preact";
import { tokenize } from "./language.js";

const ICONS = {
  query: "M4 6l6 6-6 6M13 18h7",
  tables: "M4 5h16v14H4zM4 10h16M10 10v9",
  subscriptions:
    "M12 12h.01M8.5 8.5a5 5 0 0 0 0 7M15.5 8.5a5 5 0 0 1 0 7M5.5 5.5a9.2 9.2 0 0 0 0 13M18.5 5.5a9.2 9.2 0 0 1 0 13",
  activity: "M3 12h4l3-7 4 14 3-7h4",
  theme: "M20 14.5A8.5 8.5 0 0 1 9.5 4 8.5 8.5 0 1 0 20 14.5z",
  leave: "M10 5H5v14h5M15 8l4 4-4 4M19 12H9",
  run: "M8 5l11 7-11 7z",
  user: "M12 4a4 4 0 1 0 0 8 4 4 0 0 0 0-8M5 20a7 5 0 0 1 14 0",
  close: "M6 6l12 12M18 6L6 18",
  alert: "M12 4l9 16H3zM12 10v4M12 17h.01",
};

export type IconName = keyof typeof ICONS;
export type Tone = "good" | "warn" | "bad" | "accent";

interface Parent {
  children?: ComponentChildren;
}

export const Icon = ({ name }: { name: IconName }) => (
  <svg class="icon" viewBox="0 0 24 24" aria-hidden="true">
    <path d={ICONS[name]} />
  </svg>
);

export const IconButton = ({ name, label, onClick }: { name: IconName; label: string; onClick: () => void }) => (
  <button type="button" class="quiet" aria-label={label} title={label} onClick={onClick}>
    <Icon name={name} />
  </button>
);

export const Brand = () => (
  <span class="brand">
    <img src="icon.svg" alt="" width="26" height="26" /> lqrouter
  </span>
);

export const Badge = ({ tone, children }: Parent & { tone?: Tone }) => (
  <span class={`badge ${tone ?? ""}`}>{children}</span>
);

/** Whether the router finds a subscription through its index. */
export const IndexBadge = ({ index }: { index?: string[] }) => (
  <Badge tone={index ? "good" : "warn"}>{index ? "index" : "scan"}</Badge>
);

/** A state, with a light. */
export const Status = ({ tone, children }: Parent & { tone?: Tone }) => (
  <span class={`status ${tone ?? ""}`} role="status">
    {children}
  </span>
);

export const Problem = ({ children }: Parent) => (
  <div class="problem" role="alert">
    <Icon name="alert" />
    <div>{children}</div>
  </div>
);

export const Empty = ({ icon, title, children }: Parent & { icon?: IconName; title: string }) => (
  <div class="empty">
    {icon && <Icon name={icon} />}
    <strong>{title}</strong>
    {children}
  </div>
);

export const Heading = ({ title, about, children }: Parent & { title: string; about: string }) => (
  <header class="heading">
    <div>
      <h1 tabIndex={-1}>{title}</h1>
      <p>{about}</p>
    </div>
    {children}
  </header>
);

export const Card = ({ title, aside, children }: Parent & { title: string; aside?: ComponentChildren }) => (
  <section class="card" aria-label={title}>
    <header>
      <h2>{title}</h2>
      {aside}
    </header>
    {children}
  </section>
);

/** A table whose rows become blocks in a narrow window, where each cell shows its `data-label`. */
export const Listing = ({ columns, children }: Parent & { columns: string[] }) => (
  <table class="listing">
    <thead>
      <tr>{columns.map((name) => (name ? <th scope="col">{name}</th> : <td />))}</tr>
    </thead>
    <tbody>{children}</tbody>
  </table>
);

const LONGEST_CODE = 2000;

/** Query text, coloured. */
export const Code = ({ text, language }: { text: string; language?: Language }) => (
  <code>
    {tokenize(text.slice(0, LONGEST_CODE), language).map(({ kind, text }) => (
      <span class={kind}>{text}</span>
    ))}
    {text.length > LONGEST_CODE && "…"}
  </code>
);
