// What every way to write a SQL query comes down to.
import type { Column } from "./sql-values.js";

export interface Source {
  text: string;
  values: readonly unknown[];
  /** Whether the server is to send each row as a list. */
  arrays: boolean;
  /** Turns the server's rows into the application's, one for one. */
  read(rows: unknown[], columns: Column[]): unknown[] | Promise<unknown[]>;
  /** Tells apart queries of one text whose rows are read differently. */
  shape: unknown;
  /** `read` runs the application's functions, which cannot be compared. So its rows are not shared. */
  isCustom: boolean;
}
