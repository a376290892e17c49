// A user's initial, in a colour of that letter's own.
import type { CSSProperties } from "react";

export function Avatar({ name }: { name: string }) {
  const [initial = "?"] = name;
  const hue = (initial.codePointAt(0)! * 137) % 360;
  return (
    <span className="avatar" style={{ "--hue": hue } as CSSProperties} aria-hidden>
      {initial}
    </span>
  );
}
