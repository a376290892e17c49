// Puts events in order, such as the arrival of a checkpoint and the sending of a write. No two get the same number.
let now = 0;

export const tick = (): number => ++now;
