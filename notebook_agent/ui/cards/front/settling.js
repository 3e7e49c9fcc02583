// @ts-check
// A key or a click that was meant for one request must not land on another that has just taken its place.

const SETTLE_MS = 800;

/**
 * `begin()` turns `isOn` on for a moment. `redraw` is called when that has passed.
 * @param {() => void} redraw
 */
export function settling(redraw) {
  /** @type {number | undefined} */
  let timer;
  const pause = {
    isOn: false,
    begin() {
      pause.isOn = true;
      clearTimeout(timer);
      timer = setTimeout(() => {
        pause.isOn = false;
        redraw();
      }, SETTLE_MS);
    },
  };
  return pause;
}
