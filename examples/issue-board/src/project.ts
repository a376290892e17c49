// A row of `projects`.
import type { RecordId } from "lqrouter";

export interface Project {
  id: RecordId;
  name: string;
  owner: RecordId;
}
