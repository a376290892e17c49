// The fields that say who a query runs as.
import { type Client, format } from "lqrouter";
import { useState } from "preact/hooks";
import { quoteName } from "../language.js";
import type { Persona } from "../session.js";

const USER_TABLE = /^(user|account|profile|person)s?$/i;

interface Props {
  db: Client;
  user: string;
  tables?: string[];
  hasRoles: boolean;
  persona: Persona;
  onChange: (persona: Persona) => void;
}

export function RunAs({ db, user, tables, hasRoles, persona, onChange }: Props) {
  const [records, setRecords] = useState<string[]>([]);
  const suggest = () => {
    const table = hasRoles ? undefined : tables?.find((name) => USER_TABLE.test(name));
    const found = table ? db.query<[unknown[]]>(`SELECT VALUE id FROM ${quoteName(table)} LIMIT 20`) : undefined;
    // Suggestions are a convenience, and the field works without them.
    found?.then(
      ([ids]) => setRecords(ids.map(format)),
      () => {},
    );
  };
  const field = (name: keyof Persona) => ({
    value: persona[name],
    onInput: ({ currentTarget }: Event) => onChange({ ...persona, [name]: (currentTarget as HTMLInputElement).value }),
    spellcheck: false,
    autocapitalize: "off" as const,
    autocomplete: "off",
  });
  const who = hasRoles ? "A PostgreSQL role, such as authenticated" : "A record user, such as users:member";
  return (
    <>
      <label title={`${who}, to try permissions`}>
        Run as <input {...field("name")} list="personas" placeholder={user} onFocus={suggest} />
      </label>
      <datalist id="personas">
        {records.map((record) => (
          <option value={record} />
        ))}
      </datalist>
      {persona.name.trim() && (
        <label title="The token’s claims, as JSON">
          Claims <input {...field("claims")} placeholder="{}" />
        </label>
      )}
    </>
  );
}
