// What a board reads. No query says whose rows it wants: the schema's permissions decide that.
import type { RecordId } from "lqrouter";

export const PROJECTS = "SELECT * FROM projects ORDER BY name DESC";
export interface Project {
  id: RecordId;
  name: string;
  owner: RecordId;
}

export const MEMBERSHIPS = "SELECT project FROM members WHERE user = $user";
export interface Membership {
  project: RecordId;
}

export const TOTALS = "SELECT done, count(), math::sum(budget ?? 0) AS budget FROM issues GROUP BY done";
export interface Total {
  done: boolean;
  count: number;
  budget: number;
}

export const ISSUES = `SELECT *, project.name AS project FROM issues WHERE done = $done
  ORDER BY priority DESC, id LIMIT $limit`;
export interface IssueRow {
  id: RecordId;
  title: string;
  project: string;
  priority: number;
  done: boolean;
  /** Only the project's owner is sent this. */
  budget?: number;
}
