// The build hands this to the CBOR library. The standard decoder would drop U+FEFF from the start of every string.
export class TextDecoder extends globalThis.TextDecoder {
  constructor() {
    super("utf-8", { ignoreBOM: true });
  }
}
