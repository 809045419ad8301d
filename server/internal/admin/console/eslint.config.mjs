import js from "@eslint/js";

export default [
  js.configs.recommended,
  // tsc finds undefined names, and it knows the browser's.
  { rules: { eqeqeq: "error", "no-undef": "off", "no-var": "error", "prefer-const": "error" } },
];
