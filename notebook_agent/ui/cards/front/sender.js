// Lets a chat's screen send one message at a time, and keeps its status line at the place of the last click.
import { button, statusLine } from "./dom.js";
import { settling } from "./settling.js";

/** `redraw` is called whenever a lock changes. */
export function sender(host, redraw) {
  const status = statusLine(host);
  const pause = settling(redraw);
  let [sendingAt, lastPlace] = [null, null];
  const isLocked = () => sendingAt !== null || Boolean(host.state.busy) || host.connection === "lost";

  async function send(place, message) {
    sendingAt = lastPlace = place;
    redraw();
    await host.send(message);
    sendingAt = null;
    pause.begin();
    redraw();
  }

  return {
    send,
    isLocked,
    mayDecide: () => !isLocked() && !pause.isOn,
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
