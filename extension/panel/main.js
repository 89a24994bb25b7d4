import { runApp } from "../common/app.js";
import { review } from "./activity.js";
import { connector } from "./connector.js";
import { currentPage } from "./current-page.js";
import { firstSteps, header, trouble } from "./health.js";
import { target } from "./target.js";
import { workspaces } from "./workspaces.js";

await runApp("panel.title", (worker) => {
  const { requests, activity } = review(worker);
  return {
    header: header(worker),
    sections: [
      trouble(),
      firstSteps(),
      requests,
      currentPage(worker),
      workspaces(worker),
      target(worker),
      connector(worker),
      activity,
    ],
  };
});
