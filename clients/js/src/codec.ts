// Values to and from CBOR, with the tags of docs/protocol.md.
import { CBORTag, type CBORType, decodePartialCBOR, encodeCBOR } from "@levischuck/tiny-cbor";
import { type Bound, Datetime, Decimal, Duration, hex, Range, RecordId, Table, Uuid } from "./values.js";

const enum Tag {
  None = 6,
  Table = 7,
  Record = 8,
  UuidText = 9,
  Decimal = 10,
  Datetime = 12,
  Duration = 14,
  Uuid = 37,
  Range = 49,
  Included = 50,
  Excluded = 51,
  Set = 56,
}

export const encode = (value: unknown) => encodeCBOR(toWire(value)) as Uint8Array<ArrayBuffer>;
export const decode = (bytes: Uint8Array): unknown => fromWire(decodePartialCBOR(bytes, 0)[0]);
/** A subscription sends its variables again at each reconnection, so it keeps them as they were at first. */
export const copy = <T>(value: T) => fromWire(toWire(value)) as T;

const tagged = (tag: Tag, content: unknown) => new CBORTag(tag, toWire(content));
const toBound = (bound?: Bound) => (bound ? tagged(bound.inclusive ? Tag.Included : Tag.Excluded, bound.value) : null);

function toWire(value: unknown): CBORType {
  if (value === undefined) return tagged(Tag.None, null);
  if (typeof value === "bigint" && BigInt.asIntN(64, value) !== value) {
    throw new TypeError(`${value} is too large for an int. Use a Decimal`);
  }
  if ((Object(value) !== value && typeof value !== "symbol") || value instanceof Uint8Array) return value as CBORType;
  if (Array.isArray(value)) return Array.from(value, toWire);
  if (value instanceof RecordId) return tagged(Tag.Record, [value.table, value.key]);
  if (value instanceof Uuid) return tagged(Tag.UuidText, value.text);
  if (value instanceof Decimal) return tagged(Tag.Decimal, value.text);
  if (value instanceof Table) return tagged(Tag.Table, value.text);
  if (value instanceof Duration) return tagged(Tag.Duration, [value.seconds, value.nanoseconds]);
  if (value instanceof Range) return new CBORTag(Tag.Range, [toBound(value.start), toBound(value.end)]);
  if (value instanceof Set) return tagged(Tag.Set, [...value]);
  if (value instanceof Date) {
    const seconds = Math.floor(+value / 1000);
    if (isNaN(seconds)) throw new TypeError("An invalid Date cannot be sent");
    return tagged(Tag.Datetime, [seconds, (+value - seconds * 1000) * 1e6 + ((value as Datetime).nanoseconds || 0)]);
  }
  // A Map, a Set or a promise has no fields of its own, and would be stored as `{}`.
  const type = Object.prototype.toString.call(value);
  if (type !== "[object Object]") throw new TypeError(`${type} cannot be sent. Use an array or a plain object`);
  return new Map(Object.entries(value as object).map(([name, field]) => [name, toWire(field)]));
}

function fromWire(item: CBORType): unknown {
  if (Array.isArray(item)) return item.map(fromWire);
  if (item instanceof Map) return Object.fromEntries(Array.from(item, ([name, field]) => [name, fromWire(field)]));
  if (!(item instanceof CBORTag)) return item;
  const content = fromWire(item.value);
  const tag = item.tag as Tag;
  switch (tag) {
    case Tag.None:
      return undefined;
    case Tag.Table:
      return new Table(content as string);
    case Tag.Record:
      return new RecordId(...(content as [string, unknown]));
    case Tag.Decimal:
      return new Decimal(content as string);
    case Tag.Datetime: {
      const [seconds, nanoseconds] = content as [number, number];
      return new Datetime(seconds * 1000 + Math.floor(nanoseconds / 1e6), nanoseconds % 1e6);
    }
    case Tag.Duration:
      return new Duration(...(content as [number, number?]));
    case Tag.UuidText:
      return new Uuid(content as string);
    case Tag.Uuid:
      return new Uuid(hex(content as Uint8Array).replace(/(.{8})(.{4})(.{4})(.{4})/, "$1-$2-$3-$4-"));
    case Tag.Range:
      return new Range(...(content as (Bound | null)[]).map((bound) => bound ?? undefined));
    case Tag.Set:
      return new Set(content as unknown[]);
    case Tag.Included:
    case Tag.Excluded:
      return { value: content, inclusive: tag === Tag.Included };
  }
  throw new TypeError(`Unknown CBOR tag ${item.tag}`);
}
