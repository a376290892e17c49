// Takes a Kysely builder by its shape, so that the package does not depend on Kysely.
import type { Source } from "./sql-source.js";
import { readRow } from "./sql-values.js";

export interface KyselyQuery<T> {
  compile(): { sql: string; parameters: readonly unknown[]; queryId?: unknown };
  execute(): Promise<T[]>;
  clearWhere(): unknown;
}

interface Plugin {
  transformResult(args: { result: { rows: unknown[] }; queryId: unknown }): Promise<{ rows: unknown[] }>;
}

export function fromKysely(builder: KyselyQuery<unknown>): Source {
  const { sql: text, parameters: values, queryId } = builder.compile();
  const plugins = pluginsOf(builder);
  const transform = async (rows: unknown[]) => {
    let result = { rows };
    for (const plugin of plugins) result = await plugin.transformResult({ result, queryId });
    return result.rows;
  };
  return {
    text,
    values,
    arrays: false,
    read(rows, columns) {
      const plain = rows.map((row) => readRow(row, columns));
      return plugins.length ? transform(plain) : plain;
    },
    shape: plugins.map((plugin) => plugin.constructor.name),
    isCustom: plugins.length > 0,
  };
}

/**
 * A builder keeps its plugins in a private field, and runs them only on rows from its own driver. But each copy of a
 * builder passes that field to `Object.freeze`. So that is watched for the length of one call, which makes a copy
 * and runs none of the application's code.
 */
function pluginsOf(builder: KyselyQuery<unknown>): readonly Plugin[] {
  const { freeze } = Object;
  let plugins: readonly Plugin[] | undefined;
  Reflect.set(Object, "freeze", (fields?: { executor?: { plugins?: Plugin[] } }) => {
    plugins ??= fields?.executor?.plugins;
    return freeze(fields);
  });
  try {
    builder.clearWhere();
  } finally {
    Reflect.set(Object, "freeze", freeze);
  }
  if (plugins) return plugins;
  throw new TypeError("This builder's plugins cannot be read. Pass { text, values } from its compile() instead");
}
