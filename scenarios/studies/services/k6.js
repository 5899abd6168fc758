// One user sends one request again and again. The request and the thresholds are in the file that PLAN names.
import http from "k6/http";

const { method, url, body, headers, thresholds } = JSON.parse(open(__ENV.PLAN));
export const options = { vus: 1, duration: "2s", thresholds: { http_req_duration: thresholds }, discardResponseBodies: true };
export default () => { http.request(method, url, body, { headers }); };
