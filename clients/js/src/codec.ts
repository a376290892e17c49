// Values to and from CBOR, with the tags of docs/protocol.md.
import { CBORTag, type CBORType, decodeCBOR, encodeCBOR } from "@levischuck/tiny-cbor";
import { type Bound, Datetime, Decimal, Duration, hex, Range, RecordId, Table, Uuid } from "./values.js";

const NONE = 6;
const TABLE = 7;
const RECORD = 8;
const UUID_TEXT = 9;
const DECIMAL = 10;
const DATETIME = 12;
const DURATION = 14;
const UUID = 37;
const RANGE = 49;
const INCLUDED = 50;
const EXCLUDED = 51;

export const encode = (value: unknown) => encodeCBOR(toWire(value)) as Uint8Array<ArrayBuffer>;
export const decode = (bytes: Uint8Array): unknown => fromWire(decodeCBOR(bytes));

const tagged = (tag: number, content: unknown) => new CBORTag(tag, toWire(content));
const toBound = (bound?: Bound) => (bound ? tagged(bound.inclusive ? INCLUDED : EXCLUDED, bound.value) : null);

function toWire(value: unknown): CBORType {
  if (value === undefined) return tagged(NONE, null);
  if (typeof value === "bigint" && BigInt.asIntN(64, value) !== value) {
    throw new TypeError(`${value} does not fit in 64 bits. Send a Decimal`);
  }
  if (Object(value) !== value || value instanceof Uint8Array) return value as CBORType;
  if (Array.isArray(value)) return Array.from(value, toWire);
  if (value instanceof RecordId) return tagged(RECORD, [value.table, value.key]);
  if (value instanceof Uuid) return tagged(UUID_TEXT, value.text);
  if (value instanceof Decimal) return tagged(DECIMAL, value.text);
  if (value instanceof Table) return tagged(TABLE, value.text);
  if (value instanceof Duration) return tagged(DURATION, [value.seconds, value.nanoseconds]);
  if (value instanceof Range) return new CBORTag(RANGE, [toBound(value.start), toBound(value.end)]);
  if (value instanceof Date) {
    const seconds = Math.floor(+value / 1000);
    if (isNaN(seconds)) throw new TypeError("An invalid Date cannot be sent");
    return tagged(DATETIME, [seconds, (+value - seconds * 1000) * 1e6 + ((value as Datetime).nanoseconds || 0)]);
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
  switch (item.tag) {
    case NONE:
      return undefined;
    case TABLE:
      return new Table(content as string);
    case RECORD:
      return new RecordId(...(content as [string, unknown]));
    case DECIMAL:
      return new Decimal(content as string);
    case DATETIME: {
      const [seconds, nanoseconds] = content as [number, number];
      return new Datetime(seconds * 1000 + Math.floor(nanoseconds / 1e6), nanoseconds % 1e6);
    }
    case DURATION:
      return new Duration(...(content as [number, number?]));
    case UUID_TEXT:
      return new Uuid(content as string);
    case UUID:
      return new Uuid(hex(content as Uint8Array).replace(/(.{8})(.{4})(.{4})(.{4})/, "$1-$2-$3-$4-"));
    case RANGE:
      return new Range(...(content as (Bound | null)[]).map((bound) => bound ?? undefined));
    case INCLUDED:
    case EXCLUDED:
      return { value: content, inclusive: item.tag === INCLUDED };
  }
  throw new TypeError(`Unknown CBOR tag ${item.tag}. Update the lqrouter package`);
}
