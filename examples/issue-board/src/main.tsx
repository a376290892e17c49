// Two users side by side, and buttons that make an outage.
import { StrictMode, useState } from "react";
import { createRoot } from "react-dom/client";
import { Pane } from "./Pane.js";

function App() {
  const [hasFailed, setFailed] = useState(false);
  const daemon = async (action: "kill" | "start") => {
    const response = await fetch(`/daemon/${action}`, { method: "POST" }).catch(() => undefined);
    setFailed(!response?.ok);
  };

  return (
    <>
      <header className="top">
        <div>
          <h1>Issue board</h1>
          <p>Two users run the same live queries. Each gets only what they may see.</p>
        </div>
        <button onClick={() => void daemon("kill")}>Kill the daemon</button>
        <button onClick={() => void daemon("start")}>Start it again</button>
        {hasFailed && <p role="alert">That did not work. Is the example still running?</p>}
      </header>
      <main>
        <Pane side="First board" firstUser="owner" />
        <Pane side="Second board" firstUser="member" />
      </main>
    </>
  );
}

createRoot(document.getElementById("app")!).render(
  <StrictMode>
    <App />
  </StrictMode>,
);
