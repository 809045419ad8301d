const js = require("@eslint/js");

module.exports = [
  js.configs.recommended,
  {
    languageOptions: { sourceType: "commonjs" },
    rules: { eqeqeq: "error", "no-var": "error", "prefer-const": "error" },
  },
];
