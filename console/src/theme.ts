// Light or dark: as the system is, unless the user has chosen the other.
const KEY = "lqrouter.theme";

export function applyTheme(): void {
  document.documentElement.style.colorScheme = localStorage.getItem(KEY) ?? "";
}

export function switchTheme(): void {
  const [system, other] = matchMedia("(prefers-color-scheme: dark)").matches ? ["dark", "light"] : ["light", "dark"];
  if ((localStorage.getItem(KEY) ?? system) === system) localStorage.setItem(KEY, other);
  else localStorage.removeItem(KEY);
  applyTheme();
}
