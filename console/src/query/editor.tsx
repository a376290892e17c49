// A text area with see-through text, over a coloured copy of it. So typing, undo and screen readers are the browser's.
import type { Language } from "lqrouter";
import type { ComponentChild, Ref } from "preact";
import { useMemo } from "preact/hooks";
import { isBlank, tokenize } from "../language.js";

/** A longer text is not coloured, since that is done at each key. */
const LONGEST_COLOURED = 20_000;

function colour(text: string, language: Language, faultAt = -1): ComponentChild[][] {
  if (text.length > LONGEST_COLOURED) return text.split("\n").map((line) => [line]);
  const lines: ComponentChild[][] = [[]];
  const tokens = tokenize(text, language);
  // What is missing at the end is marked on the last thing that is there.
  const faulty = tokens.findLast((token) => token.start <= faultAt && !isBlank(token));
  for (const token of tokens) {
    token.text.split("\n").forEach((part, at) => {
      if (at > 0) lines.push([]);
      lines.at(-1)!.push(token === faulty ? <mark>{part}</mark> : <span class={token.kind}>{part}</span>);
    });
  }
  return lines;
}

interface Props {
  area: Ref<HTMLTextAreaElement>;
  text: string;
  language: Language;
  faultAt?: number;
  onEdit: (text: string) => void;
}

export function Editor({ area, text, language, faultAt, onEdit }: Props) {
  const lines = useMemo(
    () => colour(text, language, faultAt).map((line) => <div>{line}</div>),
    [text, language, faultAt],
  );
  return (
    <div class="editor">
      <div class="layers">
        <pre aria-hidden="true">{lines}</pre>
        <textarea
          ref={area}
          aria-label="Query"
          aria-invalid={faultAt !== undefined}
          placeholder="SELECT * FROM …"
          spellcheck={false}
          autocapitalize="off"
          autocomplete="off"
          value={text}
          onInput={(event) => onEdit(event.currentTarget.value)}
        />
      </div>
    </div>
  );
}
