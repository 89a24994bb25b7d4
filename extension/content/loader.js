// A content script can't be a module, but it can load one. Loading it twice runs it once.
import(chrome.runtime.getURL("content/main.js"));
