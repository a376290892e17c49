// Written by `lqrouter generate`. Do not edit.

export interface Queries {
  "channels": {
    language: "sql";
    kind: "live";
    values: [];
    row: { "id": string; "topic": string; "unread": number };
  };
  "me": {
    language: "sql";
    kind: "live";
    values: [];
    row: { "id": string; "name": string };
  };
  "messages": {
    language: "sql";
    kind: "live";
    values: [string, number | bigint];
    row: { "id": string; "body": string; "sent_at": Date; "author_id": string; "author": string };
  };
}
