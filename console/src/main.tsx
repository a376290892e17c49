// The console: the sign-in form, or the signed-in views.
import { render } from "preact";
import { useEffect, useState } from "preact/hooks";
import { keepFocus } from "./focus.js";
import { forget, restore, type Session } from "./session.js";
import { Shell } from "./shell.js";
import { SignIn } from "./sign-in.js";
import { applyTheme } from "./theme.js";

function Console() {
  const [state, setState] = useState<{ session?: Session; reason?: string }>();
  useEffect(() => void restore().then((session) => setState({ session })), []);
  const signOut = (reason?: string) => {
    forget();
    setState({ reason });
  };
  if (!state) return null;
  if (state.session) return <Shell session={state.session} onSignOut={signOut} />;
  return <SignIn reason={state.reason} onSignIn={(session) => setState({ session })} />;
}

applyTheme();
keepFocus();
render(<Console />, document.body);
