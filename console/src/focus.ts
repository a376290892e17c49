// When the control that has the focus is removed or hidden, a browser drops the focus to the body: the keyboard starts
// again from the top, and a screen reader says nothing. This gives it to the start of what is now on screen instead.

export function keepFocus(): void {
  let focused: Element | undefined;
  addEventListener("focusin", ({ target }) => (focused = target as Element));
  const observer = new MutationObserver(() => {
    if (!focused || focused.checkVisibility()) return;
    const starts = document.querySelectorAll<HTMLElement>("[autofocus], .heading h1");
    [...starts].find((start) => start.checkVisibility())?.focus({ preventScroll: true });
  });
  observer.observe(document.body, { subtree: true, childList: true, attributeFilter: ["hidden"] });
}
