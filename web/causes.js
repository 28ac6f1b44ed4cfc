/**
 * What each cause of idle time means, in a sentence. The page's data brings them.
 * @type {Record<string, string>}
 */
export const MEANINGS = {};
