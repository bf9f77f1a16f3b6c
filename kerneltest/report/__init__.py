"""Results as terminal text, JUnit, Markdown and plots."""
