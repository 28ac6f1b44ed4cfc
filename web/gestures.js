// Mouse, trackpad, touch and keyboard. A plain wheel is left to scroll the page.

/** A press that moves less than this many pixels is a click. */
const SLOP = 4;

const KEY_ZOOM = 1.5;
const KEY_PAN = 0.15;

/**
 * Follows a press on `target` until it ends.
 * @param {HTMLElement} target
 * @param {(press: PointerEvent) => ?{move: (x: number) => void, end?: (dragged: boolean) => void}} begin
 */
export function onDrag(target, begin) {
  target.addEventListener("pointerdown", (press) => {
    const drag = press.button === 0 && press.isPrimary ? begin(press) : null;
    if (!drag) return;
    let dragged = false;
    const following = new AbortController();
    const { signal } = following;
    const move = (/** @type {PointerEvent} */ event) => {
      dragged ||= Math.abs(event.clientX - press.clientX) >= SLOP;
      if (dragged && event.isPrimary) drag.move(event.clientX);
    };
    const end = (/** @type {PointerEvent} */ event) => {
      following.abort();
      drag.end?.(dragged || event.type === "pointercancel");
    };
    // Captured, the drag goes on when the pointer leaves a notebook's frame.
    /** @type {Element} */ (press.target).setPointerCapture(press.pointerId);
    target.addEventListener("pointermove", move, { signal });
    target.addEventListener("pointerup", end, { signal });
    target.addEventListener("pointercancel", end, { signal });
  });
}

/**
 * Browsers report a pinch on a trackpad as the wheel with Ctrl held; Safari has events of its own for it.
 * @param {HTMLElement} target
 * @param {Viewport} view
 * @param {(clientX: number) => number} xOf
 */
export function onWheel(target, view, xOf) {
  const turn = (/** @type {WheelEvent} */ event) => {
    const unit = event.deltaMode === WheelEvent.DOM_DELTA_PIXEL ? 1 : 30;
    const [across, down] = [event.deltaX * unit, event.deltaY * unit];
    if (event.ctrlKey || event.metaKey) {
      // A pinch sends many small turns and a wheel a few large ones.
      view.zoom(Math.exp(-Math.sign(down) * Math.min(Math.abs(down), 40) * 0.012), Math.max(xOf(event.clientX), 0));
    } else if (event.shiftKey || Math.abs(across) > Math.abs(down)) {
      view.pan(across || down);
    } else {
      return;
    }
    event.preventDefault();
  };
  target.addEventListener("wheel", turn, { passive: false });

  let scale = 1;
  for (const type of ["gesturestart", "gesturechange"]) {
    target.addEventListener(type, (event) => {
      const pinch = /** @type {Event & {scale: number, clientX: number}} */ (event);
      if (type === "gesturechange") view.zoom(pinch.scale / scale, Math.max(xOf(pinch.clientX), 0));
      scale = pinch.scale;
      event.preventDefault();
    });
  }
}

/**
 * The arrow keys and Home act only while `target` has the focus, since they also scroll the page.
 * @param {HTMLElement} target
 * @param {Viewport} view
 * @param {() => number | undefined} pointerX
 * @param {Record<string, () => void>} more
 */
export function onKeys(target, view, pointerX, more) {
  const zoomIn = () => view.zoom(KEY_ZOOM, pointerX());
  const zoomOut = () => view.zoom(1 / KEY_ZOOM, pointerX());
  const left = () => view.pan(-KEY_PAN * view.width);
  const right = () => view.pan(KEY_PAN * view.width);
  const all = () => view.show(view.whole);
  /** @type {Record<string, (() => void) | undefined>} */
  const anywhere = {
    w: zoomIn,
    "+": zoomIn,
    "=": zoomIn,
    s: zoomOut,
    "-": zoomOut,
    a: left,
    d: right,
    0: all,
    ...more,
  };
  /** @type {Record<string, (() => void) | undefined>} */
  const focused = { arrowleft: left, arrowright: right, home: all };
  document.addEventListener("keydown", (event) => {
    const typing = event.target instanceof HTMLInputElement || event.target instanceof HTMLSelectElement;
    if (typing || event.ctrlKey || event.metaKey || event.altKey) return;
    const key = event.key.toLowerCase();
    const action = anywhere[key] ?? (target.contains(document.activeElement) ? focused[key] : undefined);
    if (!action) return;
    event.preventDefault();
    action();
  });
}
