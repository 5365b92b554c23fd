// Buttons, not links: in a sandboxed frame, following "#section" can reload the page.
for (const heading of document.querySelectorAll("section > h2")) {
  const onclick = () => heading.scrollIntoView();
  document.querySelector("nav").append(element("button", { onclick }, heading.textContent));
}
