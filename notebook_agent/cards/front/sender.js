// Lets a chat's screen send one message at a time, and keeps its status line at the place of the last click.
import { button, statusLine } from "./dom.js";

// Buttons move when an answer arrives, and the second half of a double click must not land on Confirm.
const SETTLE_MS = 600;

/** `redraw` is called whenever a lock changes. */
export function sender(host, redraw) {
  const status = statusLine(host);
  let [sendingAt, lastPlace, isSettling, timer] = [null, null, false, undefined];
  const isLocked = () => sendingAt !== null || Boolean(host.state.busy) || host.connection === "lost";

  async function send(place, message) {
    sendingAt = lastPlace = place;
    redraw();
    await host.send(message);
    [sendingAt, isSettling] = [null, true];
    clearTimeout(timer);
    timer = setTimeout(() => {
      isSettling = false;
      redraw();
    }, SETTLE_MS);
    redraw();
  }

  return {
    send,
    isLocked,
    mayDecide: () => !isLocked() && !isSettling,
    /** A button that does nothing while it is locked, and yet keeps the focus. */
    act: (label, work, attributes) => button(label, (event) => !isLocked() && event.detail < 2 && work(), attributes),
    place: () => sendingAt ?? (host.connection === "lost" ? lastPlace : host.state.place),
    /** Moving a live region silences it, so it moves only when it must. */
    placeStatus: (slot) => status.parentNode !== slot && slot.append(status),
  };
}

/** Calls `draw`, and keeps `element` in view if it was and a person is working in `screen`. */
export function keepingInView(screen, element, draw) {
  const { top, bottom } = element.getBoundingClientRect();
  const isFollowed = bottom > 0 && top < window.innerHeight && screen.contains(screen.getRootNode().activeElement);
  draw();
  const now = element.getBoundingClientRect();
  if (isFollowed && now.bottom !== bottom) element.scrollIntoView({ block: "nearest" });
}
