for (const figure of document.querySelectorAll("figure")) {
  figure.querySelector("button").addEventListener("click", () => {
    const drawing = new XMLSerializer().serializeToString(figure.querySelector("svg"));
    const link = document.createElement("a");
    link.href = URL.createObjectURL(new Blob([drawing], { type: "image/svg+xml" }));
    link.download = figure.querySelector("h3").textContent.toLowerCase().replace(/\W+/g, "-") + ".svg";
    link.click();
  });
}
