import { byCodeUnit } from "../../core/fs/paths.ts";

/** A URL with its query as a server reads it: in the order of the names, and with one spelling for each character. */
export function withQueryByValue(url: string): string {
  const start = url.indexOf("?") + 1;
  if (start === 0) return url;
  const fields = url
    .slice(start)
    .split("&")
    .filter(Boolean)
    .map((field) => {
      const [name = "", ...value] = field.split("=");
      const spelled = [name, ...(value.length > 0 ? [value.join("=")] : [])].map(respelled);
      // `a[][x]` and `a[][y]` build one list, so their order counts, as that of a repeated name does.
      return { list: spelled[0]?.split("[]")[0] ?? "", text: spelled.join("=") };
    })
    .sort((a, b) => byCodeUnit(a.list, b.list));
  return url.slice(0, fields.length > 0 ? start : start - 1) + fields.map(({ text }) => text).join("&");
}

function respelled(text: string): string {
  try {
    return decodeURIComponent(text.replaceAll("+", " ")).replace(/[%&=+#\s]/g, encodeURIComponent);
  } catch {
    // It is not UTF-8, so decoding would make different bytes equal.
    return text;
  }
}
